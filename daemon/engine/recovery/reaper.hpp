// Expires holds, through a journal of the daemon's own: a daemon that dies in the middle of an expiry leaves
// the same kind of entry as a client.
//
// It keeps, for each block of slots, a time before which none of them is due. A hold that ends in time costs
// it nothing, and a pass over a million holds reads some 16,000 numbers.
#pragma once

#include <absl/container/btree_map.h>

#include "daemon/engine/state/journals.hpp"
#include "shm/ops/journal_writer.hpp"
#include "shm/ops/settlement.hpp"

namespace allot::engine {

class Reaper {
 public:
  Reaper(Context& context, Journals& journals);

  // Fills a new segment's slots from the ledger state.
  void restore();
  // Once the daemon's journal has been drained and reclaimed.
  void take_journal() { writer_.emplace(context_.segment, shm::kDaemonJournal, shm::Holder{}); }

  void on_reserve(std::uint32_t slot, std::uint64_t deadline_ms, std::uint32_t bound_session) {
    if (bound_session != 0) on_bound(slot, bound_session);
    look_by(slot, deadline_ms);
  }
  // After its deadline has moved.
  void watch(std::uint32_t slot) { look_by(slot, due_ms(*context_.ledger_state.hold(slot))); }
  void on_settlement(const ledger::LiveHold& hold) {
    if (hold.bound_session != 0) on_unbound(hold.bound_session);
  }
  // After the table of slots has grown.
  void fit();

  // Expires a bounded number, and returns whether more can be at once.
  bool run();
  // Ends a hold on behalf of its owner.
  shm::ResultCode end(const shm::HoldId& id, const shm::Settlement& settlement);
  // Marks the holds that are bound to a process that has ended.
  void check_bound_sessions();
  // The longest that a hold has recently stood past its deadline.
  [[nodiscard]] std::uint64_t lag_ms() const { return std::max(lag_ms_, earlier_lag_ms_); }

 private:
  static constexpr std::uint64_t kNever = UINT64_MAX;

  struct Suspect {
    shm::HoldId id;
    std::uint64_t booked_deadline_ms;
    bool was_extended;
  };

  struct Session {
    std::size_t holds = 0;
    bool is_dead = false;
  };

  void look_by(std::uint32_t slot, std::uint64_t time_ms) {
    std::uint64_t& earliest = earliest_in_block_[slot / shm::kBlockSize];
    earliest = std::min(earliest, time_ms);
    earliest_ = std::min(earliest_, time_ms);
  }
  void on_bound(std::uint32_t slot, std::uint32_t session);
  void on_unbound(std::uint32_t session);
  [[nodiscard]] std::uint64_t due_ms(const ledger::LiveHold& hold) const;
  bool reap_block(std::uint32_t block);
  bool expire(std::uint32_t slot, const ledger::LiveHold& hold);
  void check_suspects();
  void expire_with_progress(const shm::HoldId& id, shm::SlotWord word);

  Context& context_;
  Journals& journals_;
  std::optional<shm::JournalWriter> writer_;
  std::vector<std::uint64_t> earliest_in_block_;
  std::uint64_t earliest_ = kNever;
  unsigned budget_ = 0;
  absl::btree_map<std::uint32_t, Session> bound_;
  std::vector<bool> block_has_bound_;
  std::uint32_t next_session_ = 0;
  std::vector<Suspect> suspects_;
  std::vector<std::pair<shm::HoldId, shm::SlotWord>> with_progress_;
  std::uint64_t lag_ms_ = 0;
  std::uint64_t earlier_lag_ms_ = 0;
  Every lag_period_{5000};
};

}  // namespace allot::engine
