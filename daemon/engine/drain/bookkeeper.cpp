#include "daemon/engine/drain/bookkeeper.hpp"

#include <cstring>

namespace allot::engine {

Booking Bookkeeper::book(const Operation& operation, bool won, const Fences& fences) {
  if (!operation.legs().empty() &&
      parts_.windows.holds_back(std::min(operation.timing.time_ms(), context_.now.ms)))
    return Booking::next_window;
  Booking booking = Booking::done;
  switch (operation.head.kind()) {
    case shm::EntryKind::reserve:
      if (won) {
        booking = book_reserve(operation);
      } else if (operation.head.keyed()) {
        if (context_.books.hold(operation.head.slot()) != nullptr) return Booking::nonsense;
        parts_.keys.on_loss(operation.head.slot(), operation.key);
      }
      break;
    case shm::EntryKind::consume:
      if (won) booking = book_consume(operation);
      break;
    case shm::EntryKind::ending:
      if (won) booking = book_ending(operation);
      break;
    case shm::EntryKind::extend:
      return book_extend(operation);
    case shm::EntryKind::want:
      return answer_want(operation);
    case shm::EntryKind::open:
      return answer_open(operation);
    default:
      return Booking::done;
  }
  if (booking == Booking::done && parts_.recount.needs(operation, fences))
    parts_.recount.count(operation, won, fences);
  return booking;
}

Booking Bookkeeper::book_reserve(const Operation& operation) {
  // A client's clock is the daemon's. Only a paused daemon can seem to be behind it, and never by this much.
  constexpr std::uint64_t kMaxLeadMs = std::uint64_t{7} * 24 * 3600 * 1000;
  const std::uint32_t slot = operation.head.slot();
  ledger::Reserved event;
  event.id = {slot, operation.timing.generation(), operation.timing.time_ms()};
  event.ttl_ms = operation.timing.ttl_ms();
  event.bound_session = operation.bound_session;
  if (context_.books.hold(slot) != nullptr || event.id.created_ms > context_.now.ms + kMaxLeadMs)
    return Booking::nonsense;
  for (const Leg& leg : operation.legs()) {
    if (!context_.books.fits(booked(leg.item)) || leg.item.shard != operation.legs()[0].item.shard)
      return Booking::nonsense;
    event.items.push_back(booked(leg.item));
    if (leg.shadowed_levels != 0) count_shadowed(leg);
  }
  if (operation.head.keyed()) event.key = booked(operation.key);
  context_.recorder.record_frequent(event);
  for (const Leg& leg : operation.legs()) parts_.counters.on_reserve(slot, leg.item);
  parts_.slots.keep(slot);
  parts_.reaper.on_reserve(slot, event.id.created_ms + event.ttl_ms, event.bound_session);
  ++context_.tally.reserves;
  return Booking::done;
}

Booking Bookkeeper::book_consume(const Operation& operation) {
  const std::uint64_t time_ms = std::min(operation.timing.time_ms(), context_.now.ms);
  for (const Leg& leg : operation.legs()) {
    if (!context_.books.fits(booked(leg.item)) || !admit_spending(leg.item, leg.item.amount, time_ms))
      return Booking::nonsense;
    if (leg.shadowed_levels != 0) count_shadowed(leg);
    context_.recorder.record_frequent(ledger::Consumed{time_ms, booked(leg.item)});
  }
  ++context_.tally.reserves;
  return Booking::done;
}

ALLOT_INLINE bool Bookkeeper::admit_spending(const shm::Item& item, std::uint64_t used,
                                             std::uint64_t time_ms) {
  if (parts_.windows.any_ended_by(time_ms)) parts_.windows.before_commit(item, time_ms);
  return !parts_.loans.any() || parts_.loans.admit_commit(item, used);
}

Booking Bookkeeper::book_ending(const Operation& operation) {
  const std::uint32_t slot = operation.head.slot();
  const ledger::Hold* hold = context_.books.hold(slot);
  if (hold == nullptr || hold->generation != operation.timing.generation()) return Booking::too_early;
  const auto same = [&](const ledger::Item& item, const Leg& leg) {
    return item.quota == leg.item.quota && item.shape == leg.item.shape.bits &&
           item.amount == leg.item.amount && parts_.counters.is_held_on(slot, leg.item.shard);
  };
  if (!std::equal(hold->items.begin(), hold->items.end(), operation.legs().begin(), operation.legs().end(),
                  same))
    return Booking::nonsense;

  ledger::Ended event;
  event.slot = slot;
  event.ending = booked(operation.head.ending());
  event.time_ms = std::min(operation.timing.time_ms(), context_.now.ms);
  if (event.ending == ledger::Ending::committed) {
    for (const Leg& leg : operation.legs()) {
      if (!admit_spending(leg.item, leg.used, event.time_ms)) return Booking::nonsense;
      event.used.push_back(leg.used);
    }
  }
  if (hold->key)
    parts_.keys.on_ending(shared(*hold->key), {slot, hold->generation, hold->created_ms},
                          operation.head.ending());
  for (const Leg& leg : operation.legs()) parts_.counters.on_ending(leg.item);
  parts_.reaper.on_ending(*hold);
  context_.recorder.record_frequent(event);
  parts_.slots.let_go(slot);
  return Booking::done;
}

// Whatever this entry's result, the slot has the deadline that stands: extends in several lanes may be
// drained in another order than they took effect.
Booking Bookkeeper::book_extend(const Operation& operation) {
  const std::uint32_t slot = operation.head.slot();
  const shm::SlotWord word{context_.segment.slots[slot].word.load()};
  if (!word.is(operation.timing.generation(), shm::State::held)) return Booking::done;
  const ledger::Hold* hold = context_.books.hold(slot);
  if (hold == nullptr || hold->generation != word.generation()) return Booking::too_early;
  if (word.deadline_ms() > context_.now.ms + 2 * shm::kMaxTtlMs) return Booking::nonsense;
  if (word.deadline_ms() != hold->deadline_ms)
    context_.recorder.record(ledger::Extended{slot, word.deadline_ms()});
  parts_.reaper.watch(slot);
  return Booking::done;
}

Booking Bookkeeper::answer_want(const Operation& operation) {
  const std::uint64_t target = operation.words[1].peek();
  const auto quota = static_cast<std::uint32_t>(target);
  const auto kind = static_cast<shm::WantKind>(target >> 32);
  if (kind == shm::WantKind::refusals) {
    parts_.activity.on_refusals(operation.lane, {operation.words[2].peek()});
  } else if (quota >= context_.books.accounts().size() || !context_.books.account(quota).is_open()) {
    return Booking::done;
  } else if (kind == shm::WantKind::share) {
    parts_.shares.on_refusal(quota);
  } else {
    // The whole path, or a child's guarantee would come back before its parent's room.
    for (std::uint32_t level = quota; level != shm::kNone && !parts_.windows.holds_back(context_.now.ms);
         level = context_.books.account(level).parent)
      parts_.windows.turn_if_ended(level, context_.now.ms);
    parts_.headroom.review(quota, std::clamp<std::uint64_t>(operation.words[2].peek(), 1, shm::kMaxAmount));
  }
  return Booking::done;
}

Booking Bookkeeper::answer_open(const Operation& operation) {
  const std::uint64_t length = operation.words[1].peek();
  if (length > shm::kMaxNameBytes || operation.head.words() != 2 + (length + 7) / 8) return Booking::nonsense;
  std::array<std::uint64_t, (shm::kMaxNameBytes + 7) / 8> bytes{};
  for (unsigned word = 2; word < operation.head.words(); ++word)
    bytes[word - 2] = operation.words[word].peek();
  const shm::Verdict verdict =
      parts_.registry.open({reinterpret_cast<const char*>(bytes.data()), length}).verdict;
  context_.recorder.after_write(
      [&answer = context_.segment.lanes[operation.lane].answer,
       word = operation.number << 8 | static_cast<std::uint8_t>(verdict)] { answer.store(word); });
  return Booking::done;
}

void Bookkeeper::count_shadowed(const Leg& leg) {
  ++context_.tally.shadow_refusals;
  for_each_level(context_.books, leg.item, [&](std::uint32_t quota, unsigned depth, shm::Kind) {
    if ((leg.shadowed_levels >> depth & 1) != 0)
      shadowed_[quota] = {context_.books.account(quota).serial, shadow_refusals(quota) + 1};
  });
}

std::uint64_t Bookkeeper::shadow_refusals(std::uint32_t quota) const {
  const auto found = shadowed_.find(quota);
  return found != shadowed_.end() && found->second.first == context_.books.account(quota).serial
             ? found->second.second
             : 0;
}

}  // namespace allot::engine
