#include "daemon/engine/state/recorder.hpp"

namespace allot::engine {
namespace {

constexpr std::size_t kLargeFrameBytes = 1 << 20;
constexpr std::uint64_t kMaxQueuedBytes = 8 << 20;
constexpr std::uint64_t kMaxLagMs = 10'000;
constexpr std::uint64_t kRetryFullDiskMs = 100;
#ifdef ALLOT_SIMULATION
constexpr std::size_t kCheckpointedPerRound = 4;  // so that the ledger state changes meanwhile
constexpr std::size_t kLeastStagedBytes = 64;
#else
constexpr std::size_t kCheckpointedPerRound = 4096;
constexpr std::size_t kLeastStagedBytes = 1 << 19;
#endif

}  // namespace

Recorder::Recorder(log::Disk& disk, const std::string& directory, log::NewLog new_log, ledger::Keys keys)
    : disk_(disk), directory_(directory), keys_(std::move(keys)) {
  ledger::Unsealer unsealer(keys_);
  const auto replay = [&](const log::Frame& frame) {
    ledger::apply_frame(ledger_state_, unsealer.open(frame));
    advance_to(static_cast<std::uint64_t>(frame.time_ms));
    if (frame.kind != log::FrameKind::data) checkpoint_bytes_ += frame.payload.size();
  };
  log::Recovered recovered = log::recover(disk, directory, replay, new_log);
  ledger_state_.restart_counts();
  frame_time_ms_ = time_ms_;
  torn_tail_ = std::move(recovered.torn_tail);
  writer_.emplace(disk, std::move(recovered.state));
}

void Recorder::end_frame() {
  const bool needs_sync = std::ranges::any_of(unplaced_, &Unplaced::needs_sync);
  if (!encoder_.empty()) {
    const auto sealed = keys_ ? ledger::seal_payload(*keys_, encoder_.payload()) : std::vector<std::byte>();
    const log::Bytes payload = keys_ ? log::Bytes(sealed) : encoder_.payload();
    const log::Position end = writer_->append(payload, static_cast<std::int64_t>(time_ms_), needs_sync);
    if (checkpoint_) checkpoint_->add_frame(payload);
    encoder_.clear();
    frame_time_ms_ = time_ms_;
    unsynced_.push_back({end, time_ms_});
    if (!unrequested_since_ms_) unrequested_since_ms_ = time_ms_;
  }
  for (Unplaced& unplaced : unplaced_) {
    (unplaced.needs_sync ? on_sync_ : on_write_)
        .push_back({writer_->appended(), std::move(unplaced.callback)});
  }
  unplaced_.clear();
  if (needs_sync) request_sync();
}

void Recorder::end_frame_if_large() {
  if (encoder_.size() >= kLargeFrameBytes) end_frame();
}

void Recorder::end_round(const config::LedgerSettings& settings) {
  end_frame();
  const auto interval_ms = static_cast<std::uint64_t>(settings.sync_interval.count());
  if (unrequested_since_ms_ && time_ms_ - *unrequested_since_ms_ >= interval_ms) request_sync();
  if (writer_->health() == log::Health::out_of_space && time_ms_ >= retried_ms_ + kRetryFullDiskMs) {
    retried_ms_ = time_ms_;
    writer_->retry();
  }
  if (has_room()) rotate_if_due(settings);
}

void Recorder::rotate_if_due(const config::LedgerSettings& settings) {
  // A file holds at least twice its checkpoint in events, so that a large state does not crowd them out.
  if (!checkpoint_ &&
      writer_->file_bytes() > checkpoint_bytes_ + std::max(settings.file_bytes, 2 * checkpoint_bytes_))
    checkpoint_.emplace(ledger_state_, keys_);
  if (!checkpoint_) return;
  std::optional<log::Checkpoint> whole = checkpoint_->advance(kCheckpointedPerRound);
  if (!whole) return writer_->stage(checkpoint_->so_far(), kLeastStagedBytes);
  checkpoint_.reset();
  writer_->rotate(std::move(*whole), static_cast<std::int64_t>(time_ms_));
  checkpoint_bytes_ = writer_->file_bytes();
}

bool Recorder::poll(bool is_append_due) {
  writer_->poll(is_append_due);
  while (!unsynced_.empty() && unsynced_.front().position <= writer_->durable()) unsynced_.pop_front();
  const bool wrote = run_due(on_write_, writer_->written());
  return run_due(on_sync_, writer_->durable()) || wrote;
}

void Recorder::flush() {
  do {
    end_frame();
    if (!writer_->flush()) throw std::runtime_error("cannot write the ledger: " + writer_->health_message());
  } while (poll());
}

bool Recorder::has_room() const {
  return writer_->health() == log::Health::ok &&
         writer_->queued_bytes() < kMaxQueuedBytes + checkpoint_bytes_ && lag_ms() < kMaxLagMs;
}

bool Recorder::run_due(std::deque<Waiting>& waiting, log::Position reached) {
  bool any = false;
  for (; !waiting.empty() && waiting.front().position <= reached; any = true) {
    const Callback callback = std::move(waiting.front().callback);
    waiting.pop_front();
    callback();
  }
  return any;
}

void Recorder::request_sync() {
  unrequested_since_ms_.reset();
  writer_->request_sync();
}

}  // namespace allot::engine
