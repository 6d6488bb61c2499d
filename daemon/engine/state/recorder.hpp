// Puts an event in the ledger state and in the ledger in one call, and tells when it is written or durable.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "daemon/config/settings.hpp"
#include "ledger/log/reader.hpp"
#include "ledger/log/writer.hpp"
#include "ledger/quota/checkpoint.hpp"

namespace allot::engine {

class Recorder {
 public:
  using Callback = std::function<void()>;

  // Recovers the ledger state from the ledger. Throws what log::recover throws.
  Recorder(log::Disk& disk, const std::string& directory, log::NewLog new_log = {}, ledger::Keys keys = {});

  void record(const ledger::Event& event) {
    ledger_state_.apply(event, time_ms_);
    encoder_.add(event);
  }
  // For the events that fill a ledger, which are worth not wrapping.
  template <class Frequent>
  [[gnu::always_inline]] void record_frequent(const Frequent& event) {
    ledger_state_.apply(event);
    encoder_.add(event);
  }
  [[gnu::always_inline]] bool record_if_it_fits(const ledger::Reserved& event) {
    if (!ledger_state_.try_apply(event)) return false;
    encoder_.add(event);
    return true;
  }

  // Each runs from `poll`, once all that has been recorded so far is that far.
  void after_write(Callback callback) { unplaced_.push_back({false, std::move(callback)}); }
  void after_sync(Callback callback) { unplaced_.push_back({true, std::move(callback)}); }

  // A frame is atomic, so these are called only where the events so far may stand without the next.
  void end_frame();
  void end_frame_if_large();
  // Ends the frame, and syncs or starts a new file if it is time.
  void end_round(const config::LedgerSettings& settings);
  // Returns whether any callback ran.
  bool poll(bool is_append_due = false);
  // Blocks until all is durable. Throws std::runtime_error if the disk is full or has failed.
  void flush();

  void advance_to(std::uint64_t time_ms) { time_ms_ = std::max(time_ms_, time_ms); }
  void take_touched(std::vector<std::uint32_t>& into) { ledger_state_.take_touched(into); }
  void set_watched(std::uint32_t quota, bool watched) { ledger_state_.set_watched(quota, watched); }

  [[nodiscard]] const ledger::LedgerState& ledger_state() const { return ledger_state_; }
  // Of what has been written so far.
  [[nodiscard]] log::Reader reader() const { return log::Reader(directory_, disk_); }
  [[nodiscard]] const ledger::Keys& keys() const { return keys_; }
  [[nodiscard]] const log::Writer& writer() const { return *writer_; }
  [[nodiscard]] const std::optional<log::TornTail>& torn_tail() const { return torn_tail_; }
  [[nodiscard]] std::uint64_t time_ms() const { return time_ms_; }
  // Of the last frame.
  [[nodiscard]] std::uint64_t frame_time_ms() const { return frame_time_ms_; }
  // False while the disk is full, has failed or is far behind; nothing more should be recorded then.
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] bool awaited() const { return !unplaced_.empty() || !on_write_.empty() || !on_sync_.empty(); }
  [[nodiscard]] bool is_building_checkpoint() const { return checkpoint_.has_value(); }
  // The age of the oldest event that is not durable.
  [[nodiscard]] std::uint64_t lag_ms() const {
    return unsynced_.empty() ? 0 : time_ms_ - unsynced_.front().time_ms;
  }

 private:
  struct Unplaced {
    bool needs_sync;
    Callback callback;
  };
  struct Waiting {
    log::Position position;
    Callback callback;
  };
  struct Unsynced {
    log::Position position;
    std::uint64_t time_ms;
  };

  static bool run_due(std::deque<Waiting>& waiting, log::Position reached);
  void request_sync();
  void rotate_if_due(const config::LedgerSettings& settings);

  log::Disk& disk_;
  std::string directory_;
  ledger::Keys keys_;
  ledger::LedgerState ledger_state_;
  ledger::Encoder encoder_;
  std::optional<ledger::CheckpointBuilder> checkpoint_;
  std::optional<log::Writer> writer_;
  std::optional<log::TornTail> torn_tail_;
  std::vector<Unplaced> unplaced_;
  std::deque<Waiting> on_write_;
  std::deque<Waiting> on_sync_;
  std::deque<Unsynced> unsynced_;
  std::uint64_t time_ms_ = 0;
  std::uint64_t frame_time_ms_ = 0;
  std::uint64_t checkpoint_bytes_ = 0;
  std::optional<std::uint64_t> unrequested_since_ms_;
  std::uint64_t retried_ms_ = 0;
};

}  // namespace allot::engine
