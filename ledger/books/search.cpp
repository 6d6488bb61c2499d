#include "ledger/books/search.hpp"

#include "ledger/books/decoder.hpp"

namespace allot::ledger {

std::optional<Fate> find_fate(log::Reader& reader, const HoldId& id, log::Position limit) {
  std::optional<Fate> fate;
  const Overloaded follow{
      [&](const Settled& event) {
        if (event.id != id) return;
        const Amounts used = event.ending == Ending::committed ? Amounts{event.used} : Amounts{};
        fate = Fate{{event.item}, id.created_ms + event.ttl_ms, event.ending, used};
      },
      // In a checkpoint too, which finds a reservation that has outlived the file of its reserve.
      [&](const Reserved& event) {
        if (event.id == id) fate = Fate{event.items, id.created_ms + event.ttl_ms};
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
    decode(frame->payload, [&](const Event& event) {
      if (!fate || !fate->ending) std::visit(follow, event);
    });
    if (fate && fate->ending) {
      fate->ended_at = frame->end;
      break;
    }
  }
  return fate;
}

std::optional<Amounts> find_charge(log::Reader& reader, const HoldId& id, log::Position from, log::Position limit) {
  std::optional<Amounts> amounts;
  reader.seek(from);
  while (const std::optional<log::Frame> frame = amounts ? std::nullopt : reader.next(limit)) {
    decode(frame->payload, [&](const Event& event) {
      const auto* charged = std::get_if<Charged>(&event);
      if (charged == nullptr || charged->id != id) return;
      amounts.emplace();
      for (const Item& item : charged->items) amounts->push_back(item.amount);
    });
  }
  return amounts;
}

}  // namespace allot::ledger
