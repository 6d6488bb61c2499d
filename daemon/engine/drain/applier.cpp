#include "daemon/engine/drain/applier.hpp"

#include <cstring>

namespace allot::engine {

ApplyResult Applier::book(const JournalEntry& operation, bool won, const Fences& fences) {
  if (!operation.entry_items().empty() &&
      parts_.windows.holds_back(std::min(operation.timing.time_ms(), context_.now.ms)))
    return ApplyResult::next_window;
  ApplyResult applied = ApplyResult::done;
  switch (operation.head.kind()) {
    case shm::EntryKind::reserve:
      if (won) {
        applied = book_reserve(operation);
      } else if (operation.head.keyed()) {
        if (context_.ledger_state.hold(operation.head.slot()) != nullptr) return ApplyResult::nonsense;
        parts_.keys.on_loss(operation.head.slot(), operation.key);
      }
      break;
    case shm::EntryKind::consume:
      if (won) applied = book_consume(operation);
      break;
    case shm::EntryKind::settlement:
      if (won) applied = book_settlement(operation);
      break;
    case shm::EntryKind::extend:
      return book_extend(operation);
    case shm::EntryKind::want:
      return answer_want(operation);
    case shm::EntryKind::open:
      return answer_open(operation);
    default:
      return ApplyResult::done;
  }
  if (applied == ApplyResult::done && parts_.recount.needs(operation, fences))
    parts_.recount.count(operation, won, fences);
  return applied;
}

ApplyResult Applier::book_reserve(const JournalEntry& operation) {
  // A client's clock is the daemon's. Only a paused daemon can seem to be behind it, and never by this much.
  constexpr std::uint64_t kMaxLeadMs = std::uint64_t{7} * 24 * 3600 * 1000;
  const std::uint32_t slot = operation.head.slot();
  ledger::Reserved event;
  event.id = {slot, operation.timing.generation(), operation.timing.time_ms()};
  event.ttl_ms = operation.timing.ttl_ms();
  event.bound_session = operation.bound_session;
  if (context_.ledger_state.hold(slot) != nullptr || event.id.created_ms > context_.now.ms + kMaxLeadMs)
    return ApplyResult::nonsense;
  for (const EntryItem& entry_item : operation.entry_items()) {
    if (!context_.ledger_state.fits(booked(entry_item.item)) ||
        entry_item.item.shard != operation.entry_items()[0].item.shard)
      return ApplyResult::nonsense;
    event.items.push_back(booked(entry_item.item));
    if (entry_item.shadowed_levels != 0) count_shadowed(entry_item);
  }
  if (operation.head.keyed()) event.key = booked(operation.key);
  context_.recorder.record_frequent(event);
  for (const EntryItem& entry_item : operation.entry_items())
    parts_.counters.on_reserve(slot, entry_item.item);
  parts_.slots.keep(slot);
  parts_.reaper.on_reserve(slot, event.id.created_ms + event.ttl_ms, event.bound_session);
  ++context_.tally.reserves;
  return ApplyResult::done;
}

ApplyResult Applier::book_consume(const JournalEntry& operation) {
  const std::uint64_t time_ms = std::min(operation.timing.time_ms(), context_.now.ms);
  for (const EntryItem& entry_item : operation.entry_items()) {
    if (!context_.ledger_state.fits(booked(entry_item.item)) ||
        !admit_spending(entry_item.item, entry_item.item.amount, time_ms))
      return ApplyResult::nonsense;
    if (entry_item.shadowed_levels != 0) count_shadowed(entry_item);
    context_.recorder.record_frequent(ledger::Consumed{time_ms, booked(entry_item.item)});
  }
  ++context_.tally.reserves;
  return ApplyResult::done;
}

ALLOT_INLINE bool Applier::admit_spending(const shm::Item& item, std::uint64_t used, std::uint64_t time_ms) {
  if (parts_.windows.any_ended_by(time_ms)) parts_.windows.before_commit(item, time_ms);
  return !parts_.allowances.any() || parts_.allowances.admit_commit(item, used);
}

ApplyResult Applier::book_settlement(const JournalEntry& operation) {
  const std::uint32_t slot = operation.head.slot();
  const ledger::LiveHold* hold = context_.ledger_state.hold(slot);
  if (hold == nullptr || hold->generation != operation.timing.generation()) return ApplyResult::too_early;
  const auto same = [&](const ledger::RecordedItem& item, const EntryItem& entry_item) {
    return item.quota == entry_item.item.quota && item.shape == entry_item.item.shape.bits &&
           item.amount == entry_item.item.amount && parts_.counters.is_held_on(slot, entry_item.item.shard);
  };
  if (!std::equal(hold->items.begin(), hold->items.end(), operation.entry_items().begin(),
                  operation.entry_items().end(), same))
    return ApplyResult::nonsense;

  ledger::Ended event;
  event.slot = slot;
  event.settlement = booked(operation.head.settlement());
  event.time_ms = std::min(operation.timing.time_ms(), context_.now.ms);
  const auto spends = [](const EntryItem& entry_item) { return entry_item.used != 0; };
  if (event.settlement == ledger::SettlementKind::committed ||
      (event.settlement == ledger::SettlementKind::expired &&
       std::ranges::any_of(operation.entry_items(), spends))) {
    for (const EntryItem& entry_item : operation.entry_items()) {
      if (!admit_spending(entry_item.item, entry_item.used, event.time_ms)) return ApplyResult::nonsense;
      event.used.push_back(entry_item.used);
    }
  }
  if (hold->key)
    parts_.keys.on_settlement(shared(*hold->key), {slot, hold->generation, hold->created_ms},
                              operation.head.settlement());
  for (const EntryItem& entry_item : operation.entry_items()) parts_.counters.on_settlement(entry_item.item);
  parts_.reaper.on_settlement(*hold);
  context_.recorder.record_frequent(event);
  parts_.slots.let_go(slot);
  return ApplyResult::done;
}

// Whatever this entry's result, the slot has the deadline that stands: extends in several journals may be
// drained in another order than they took effect.
ApplyResult Applier::book_extend(const JournalEntry& operation) {
  const std::uint32_t slot = operation.head.slot();
  const shm::SlotWord word{context_.segment.slots[slot].word.load()};
  if (!word.is(operation.timing.generation(), shm::SlotState::held)) return ApplyResult::done;
  const ledger::LiveHold* hold = context_.ledger_state.hold(slot);
  if (hold == nullptr || hold->generation != word.generation()) return ApplyResult::too_early;
  if (word.deadline_ms() > context_.now.ms + 2 * shm::kMaxTtlMs) return ApplyResult::nonsense;
  if (word.deadline_ms() != hold->deadline_ms)
    context_.recorder.record(ledger::Extended{slot, word.deadline_ms()});
  parts_.reaper.watch(slot);
  return operation.head.words() == 2 ? ApplyResult::done : book_progress(operation, hold->items.size());
}

// The most that was reported stands, so the order of the reports does not matter either.
ApplyResult Applier::book_progress(const JournalEntry& operation, std::size_t items) {
  if (operation.head.words() != 2 + items) return ApplyResult::nonsense;
  const ledger::Amounts* const before = context_.ledger_state.progress(operation.head.slot());
  ledger::Progressed event{operation.head.slot(), before != nullptr ? *before : ledger::Amounts(items)};
  for (std::size_t index = 0; index < items; ++index)
    event.used[index] = std::max(event.used[index], operation.words[2 + index].peek() & shm::kMaxAmount);
  if (before == nullptr || *before != event.used) context_.recorder.record(event);
  return ApplyResult::done;
}

ApplyResult Applier::answer_want(const JournalEntry& operation) {
  const std::uint64_t target = operation.words[1].peek();
  const auto quota = static_cast<std::uint32_t>(target);
  const auto kind = static_cast<shm::WantKind>(target >> 32);
  if (kind == shm::WantKind::refusals) {
    parts_.activity.on_refusals(operation.journal, {operation.words[2].peek()});
  } else if (quota >= context_.ledger_state.accounts().size() ||
             !context_.ledger_state.account(quota).is_open()) {
    return ApplyResult::done;
  } else if (kind == shm::WantKind::share) {
    parts_.shares.on_refusal(quota);
  } else {
    // The whole path, or a child's guarantee would come back before its parent's room.
    for (std::uint32_t level = quota; level != shm::kNone && !parts_.windows.holds_back(context_.now.ms);
         level = context_.ledger_state.account(level).parent)
      parts_.windows.turn_if_ended(level, context_.now.ms);
    parts_.allowances.review(quota, std::clamp<std::uint64_t>(operation.words[2].peek(), 1, shm::kMaxAmount));
  }
  return ApplyResult::done;
}

ApplyResult Applier::answer_open(const JournalEntry& operation) {
  const std::uint64_t length = operation.words[1].peek();
  if (length > shm::kMaxNameBytes || operation.head.words() != 2 + (length + 7) / 8)
    return ApplyResult::nonsense;
  std::array<std::uint64_t, (shm::kMaxNameBytes + 7) / 8> bytes{};
  for (unsigned word = 2; word < operation.head.words(); ++word)
    bytes[word - 2] = operation.words[word].peek();
  const std::string_view name(reinterpret_cast<const char*>(bytes.data()), length);
  const shm::ResultCode code =
      (name.starts_with('/') ? parts_.registry.open_price(name) : parts_.registry.open(name)).code;
  context_.recorder.after_write(
      [&answer = context_.segment.journals[operation.journal].answer,
       word = operation.number << 8 | static_cast<std::uint8_t>(code)] { answer.store(word); });
  return ApplyResult::done;
}

void Applier::count_shadowed(const EntryItem& entry_item) {
  ++context_.tally.shadow_refusals;
  for_each_level(context_.ledger_state, entry_item.item, [&](std::uint32_t quota, unsigned depth, shm::Kind) {
    if ((entry_item.shadowed_levels >> depth & 1) != 0)
      shadowed_[quota] = {context_.ledger_state.account(quota).serial, shadow_refusals(quota) + 1};
  });
}

std::uint64_t Applier::shadow_refusals(std::uint32_t quota) const {
  const auto found = shadowed_.find(quota);
  return found != shadowed_.end() && found->second.first == context_.ledger_state.account(quota).serial
             ? found->second.second
             : 0;
}

}  // namespace allot::engine
