#include "ledger/books/search.hpp"

#include "ledger/books/decoder.hpp"

namespace allot::ledger {

std::optional<Fate> find_fate(log::Reader& reader, const HoldId& id, log::Position limit, const Keys& keys) {
  Unsealer unsealer(keys);
  std::optional<Fate> fate;
  const Overloaded follow{
      // In a checkpoint too, which finds a reservation that has outlived the file of its reserve.
      [&](const Reserved& event) {
        // A checkpoint may show the slot's earlier reservations again, before this one.
        if (event.id.slot == id.slot) fate.reset();
        if (event.id == id) fate = Fate{id, event.items, id.created_ms + event.ttl_ms};
      },
      [&](const Extended& event) {
        if (fate && event.slot == id.slot) fate->deadline_ms = event.deadline_ms;
      },
      [&](const Ended& event) {
        if (!fate || event.slot != id.slot) return;
        fate->ending = event.ending;
        fate->used = event.used;
      },
      [](const auto&) {},
  };
  reader.seek_time(static_cast<std::int64_t>(id.created_ms));
  while (const std::optional<log::Frame> frame = reader.next(limit)) {
    decode(unsealer.open(*frame).payload, [&](const Event& event) {
      if (!fate || !fate->ending) std::visit(follow, event);
    });
    if (fate && fate->ending) {
      fate->ending_frame = frame->position;
      break;
    }
  }
  return fate;
}

Aftermath find_aftermath(log::Reader& reader, const Fate& fate, log::Position limit, const Keys& keys) {
  Unsealer unsealer(keys);
  Aftermath aftermath;
  const Overloaded follow{
      [&](const Charged& event) {
        if (event.id == fate.id) aftermath.charged = event.asked;
      },
      [&](const QuotaEvicted& event) {
        for (const Item& item : fate.items) aftermath.quota_was_evicted |= item.quota == event.quota;
      },
      [](const auto&) {},
  };
  reader.seek(fate.ending_frame);
  while (const std::optional<log::Frame> frame = aftermath.charged ? std::nullopt : reader.next(limit)) {
    decode(unsealer.open(*frame).payload, [&](const Event& event) { std::visit(follow, event); });
  }
  return aftermath;
}

}  // namespace allot::ledger
