// Where the short ways hand over to the long ones.
#include "shm/plain_ending.hpp"
#include "shm/plain_reserve.hpp"

namespace allot::shm::plain {

std::optional<Grant> hand_over(Journal& journal, std::uint64_t size, Route route, Verdict so_far,
                               unsigned taken, std::uint64_t available) {
  if (so_far == Verdict::ok) journal.stand_back();
  const Operation operation = journal.opened(size);
  const EntryHead head = operation.head();
  const Timing timing{operation.words()[1].peek(), operation.words()[2].peek()};
  JournalWord* const items = operation.words() + kOperationWords + (head.keyed() ? kKeyWords : 0);
  const Item item = Item::of(items[0].peek(), items[1].peek());
  const Demand demand{item.quota, route, item.amount, item.shard};
  const HoldId id{head.slot(), timing.generation(), timing.time_ms()};
  const OpenReserve open{operation, id, journal.segment().slots[id.slot], kNone, items};
  Grant grant{.available = available};
  const Verdict verdict = finish_reserve(journal.segment(), open, {&demand, 1}, {timing.ttl_ms()},
                                         {timing.time_ms(), 0}, so_far, taken, grant);
  return verdict == Verdict::ok ? std::optional(grant) : std::nullopt;
}

bool step_back_again(Journal& journal, std::uint64_t size, unsigned depth) {
  journal.stand_back();
  const Operation operation = journal.opened(size);
  JournalWord* const words = operation.words() + kOperationWords;
  const Item item = Item::of(words[0].peek(), words[1].peek());
  const std::uint64_t used = words[2].peek();
  bool whole = true;
  bool others_wait = false;
  for (unsigned level = depth + 1; whole && level-- > 0;) {
    const Kind kind = item.shape.at(level);
    if (kind == Kind::none) continue;
    Record& record = journal.segment().counted_at(item, level);
    whole = step_back(operation, record.counter, words[3 + level], item.amount,
                      kind == Kind::capacity ? used : 0);
    record.updated_ms.put(operation.words()[2].peek());
    others_wait |= record.queue_length.peek() != 0;
  }
  operation.publish(whole ? Result::won : Result::stopped);
  return others_wait;
}

}  // namespace allot::shm::plain
