// A checkpoint is events that bring an empty ledger state to where it stands. Each ledger file but the first
// begins with one. It is a snapshot, and then the events that were recorded while that was being written.
#pragma once

#include "ledger/log/writer.hpp"
#include "ledger/quota/encoder.hpp"
#include "ledger/quota/sealing.hpp"
#include "ledger/quota/snapshot.hpp"

namespace allot::ledger {

class CheckpointBuilder {
 public:
  // Between frames.
  CheckpointBuilder(const LedgerState& ledger_state, Keys keys);

  // Each frame that is appended to the ledger from then on, as it is stored.
  void add_frame(log::Bytes payload) { later_frames_.emplace_back(payload.begin(), payload.end()); }
  // Between frames. It handles about `budget` quotas or holds, and returns the checkpoint once it has caught
  // up.
  std::optional<log::Checkpoint> advance(std::size_t budget);
  [[nodiscard]] const log::Checkpoint& so_far() const { return checkpoint_; }

 private:
  void end_part();

  Keys keys_;
  Snapshot snapshot_;
  Encoder encoder_;
  std::deque<std::vector<std::byte>> later_frames_;
  log::Checkpoint checkpoint_;
};

// Applies a frame of either kind. Throws log::Corrupt, naming its file and offset.
void apply_frame(LedgerState& ledger_state, const log::Frame& frame);

}  // namespace allot::ledger
