#include "ledger/books/checkpoint.hpp"

#include "ledger/books/decoder.hpp"
#include "ledger/books/encoder.hpp"

namespace allot::ledger {

void Books::checkpoint(absl::FunctionRef<void(const Event&)> emit) const {
  if (!segment_) return;
  emit(*segment_);
  emit(ClockSet{wall_less_steady_ms_});
  for (std::uint32_t lane = 0; lane < lanes_.size(); ++lane) {
    if (lanes_[lane] != 0) emit(LaneDrained{lane, lanes_[lane]});
  }
  // Depth by depth, so that a parent comes before its children.
  for (std::size_t depth = 0, emitted = 0; emitted < names_.size(); ++depth) {
    for (std::uint32_t quota = 0; quota < accounts_.size(); ++quota) {
      const Account& account = accounts_[quota];
      if (!account.is_open() || account.depth != depth) continue;
      ++emitted;
      emit(QuotaOpened{quota, account.parent, account.serial, account.name});
      emit(QuotaRestored{quota, account.committed, account.updated_ms});
      if (account.window_end_wall_ms != 0 || account.window_rule != 0)
        emit(WindowSet{quota, account.window_end_wall_ms, account.window_rule, false});
      if (account.ceiling != 0) emit(CeilingSet{quota, account.ceiling});
      if (account.threshold_percent != 0) emit(ThresholdSet{quota, account.threshold_percent});
      if (const ThresholdsSaved* saved = thresholds(quota)) emit(*saved);
      if (account.lapsed != 0) emit(LapsedRestored{quota, account.lapsed});
    }
  }
  for (std::uint32_t slot = 0; slot < holds_.size(); ++slot) {
    const Hold& held = holds_[slot];
    if (held.items.empty()) continue;
    const auto key = held.key_node == Hold::kNoKey ? std::nullopt : std::optional(keys_[held.key_node].use);
    emit(Reserved{{slot, held.generation, held.created_ms},
                  held.deadline_ms - held.created_ms,
                  held.items,
                  key,
                  held.bound_session});
  }
  for (const std::uint32_t node : ended_keys_) {
    const Key& key = keys_[node];
    emit(KeyRestored{key.use, key.id, key.deadline_ms, key.ending, key.ended_ms});
  }
  for (const auto& [quota, loan] : loans_) emit(loan);
  for (const FreeKeyUsed& used : free_keys_) emit(used);
  overrides_.checkpoint(emit);
  refusals_.checkpoint(emit);
  for (const auto& [name, value] : cursors_) emit(CursorSet{name, value});
  for (const RecordSaved& saved : saved_records_) emit(saved);
  if (retirement_) emit(*retirement_);
}

std::vector<std::vector<std::byte>> encode_checkpoint(const Books& books) {
  constexpr std::size_t kPartBytes = 1 << 20;
  std::vector<std::vector<std::byte>> parts;
  Encoder encoder;
  const auto finish_part = [&] {
    parts.emplace_back(encoder.payload().begin(), encoder.payload().end());
    encoder.clear();
  };
  books.checkpoint([&](const Event& event) {
    if (encoder.size() >= kPartBytes) finish_part();
    encoder.add(event);
  });
  finish_part();
  return parts;
}

void apply_frame(Books& books, const log::Frame& frame) {
  try {
    decode(frame.payload, [&](const Event& event) { books.apply(event, frame.time_ms); });
  } catch (const BadEvent& bad) {
    throw log::Corrupt(frame, bad.what());
  }
}

}  // namespace allot::ledger
