#include "ledger/quota/checkpoint.hpp"

#include "ledger/quota/decoder.hpp"

namespace allot::ledger {

CheckpointBuilder::CheckpointBuilder(const LedgerState& ledger_state, Keys keys)
    : keys_(std::move(keys)), snapshot_(ledger_state) {
  // Far more than is usual, since pages cost nothing until they are reached and growing would copy them all.
  constexpr std::size_t kBytesEach = 512;
  checkpoint_.reserve(kBytesEach * (ledger_state.open_quotas() + ledger_state.live_holds()));
}

std::optional<log::Checkpoint> CheckpointBuilder::advance(std::size_t budget) {
  constexpr std::size_t kPartBytes = 1 << 20;
  constexpr std::size_t kFrameBytesAtOnce = 4 << 20;  // more than a round records
  const bool is_written = snapshot_.write(budget, [&](const Event& event) {
    if (encoder_.size() >= kPartBytes) end_part();
    encoder_.add(event);
  });
  if (!is_written) return std::nullopt;
  if (!encoder_.empty()) end_part();
  for (std::size_t bytes = 0; bytes < kFrameBytesAtOnce && !later_frames_.empty();
       later_frames_.pop_front()) {
    checkpoint_.add(later_frames_.front());
    bytes += later_frames_.front().size();
  }
  return later_frames_.empty() ? std::optional(std::move(checkpoint_)) : std::nullopt;
}

void CheckpointBuilder::end_part() {
  keys_ ? checkpoint_.add(seal_payload(*keys_, encoder_.payload())) : checkpoint_.add(encoder_.payload());
  encoder_.clear();
}

void apply_frame(LedgerState& ledger_state, const log::Frame& frame) {
  try {
    decode(frame.payload, [&](const Event& event) { ledger_state.apply(event, frame.time_ms); });
  } catch (const BadEvent& bad) {
    throw log::Corrupt(frame, bad.what());
  }
}

}  // namespace allot::ledger
