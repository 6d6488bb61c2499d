#include "ledger/search/ended_keys.hpp"

#include "ledger/quota/decoder.hpp"

namespace allot::ledger {

void find_ended_keys(log::Reader& reader, const Keys& keys, std::uint64_t since_ms,
                     absl::FunctionRef<void(const KeyRestored&)> visit) {
  struct KeyedHold {
    RecordedKey key;
    RecordedId id;
  };
  std::vector<std::optional<KeyedHold>> by_slot;
  const Overloaded follow{
      [&](const SegmentStarted& started) { by_slot.reserve(started.slots); },
      [&](const Reserved& reserved) {
        if (!reserved.key) return;
        if (reserved.id.slot >= by_slot.capacity())
          throw BadEvent("a reserve names a slot that does not exist");
        by_slot.resize(std::max<std::size_t>(by_slot.size(), reserved.id.slot + 1));
        by_slot[reserved.id.slot] = {*reserved.key, reserved.id};
      },
      [&](const Ended& ended) {
        const auto hold = ended.slot < by_slot.size() ? std::exchange(by_slot[ended.slot], {}) : std::nullopt;
        if (hold && ended.time_ms >= since_ms)
          visit({hold->key, hold->id, 0, ended.settlement, ended.time_ms});
      },
      [&](const KeyRestored& restored) {
        if (restored.ended_ms >= since_ms) visit(restored);
      },
      [](const auto&) {},
  };
  // From the start of that time's file, whose checkpoint has the holds that stood then. Later ones add
  // nothing.
  reader.seek_time(static_cast<std::int64_t>(since_ms));
  reader.seek_file(reader.position());
  Unsealer unsealer(keys);
  bool has_checkpoint = false;
  while (const std::optional<log::Frame> frame = reader.next()) {
    if (has_checkpoint && frame->kind != log::FrameKind::data) continue;
    has_checkpoint = frame->kind != log::FrameKind::checkpoint_part;
    decode(unsealer.open(*frame).payload, [&](const Event& event) { std::visit(follow, event); });
  }
}

}  // namespace allot::ledger
