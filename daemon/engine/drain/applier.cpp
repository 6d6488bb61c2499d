#include "daemon/engine/drain/applier.hpp"

#include <cstring>

namespace allot::engine {

ALLOT_INLINE ApplyResult Applier::book_reserve(const JournalEntry& operation) {
  // A client's clock is the daemon's. Only a paused daemon can seem to be behind it, and never by this much.
  constexpr std::uint64_t kMaxLeadMs = std::uint64_t{7} * 24 * 3600 * 1000;
  const ledger::Reserved& event = operation.hold;
  if (event.id.created_ms > context_.now.ms + kMaxLeadMs || !context_.recorder.record_if_it_fits(event))
    return ApplyResult::nonsense;
  if (operation.shadowed_levels != 0) count_shadowed(operation);
  if (parts_.counters.has_shard_table()) {
    for (const ledger::RecordedItem& item : event.items)
      parts_.counters.on_reserve(event.id.slot, operation.item(item));
  }
  parts_.slots.keep(event.id.slot);
  parts_.reaper.on_reserve(event.id.slot, event.id.created_ms + event.ttl_ms, event.bound_session);
  ++context_.tally.reserves;
  return ApplyResult::done;
}

ALLOT_INLINE bool Applier::admit_spending(const shm::Item& item, std::uint64_t used, std::uint64_t time_ms) {
  if (parts_.windows.any_ended_by(time_ms)) parts_.windows.before_commit(item, time_ms);
  return !parts_.allowances.any() || parts_.allowances.admit_commit(item, used);
}

ALLOT_INLINE ApplyResult Applier::book_consume(const JournalEntry& operation, std::uint64_t time_ms) {
  for (const ledger::RecordedItem& item : operation.hold.items) {
    if (!context_.ledger_state.fits(item)) return ApplyResult::nonsense;
  }
  for (const ledger::RecordedItem& item : operation.hold.items) {
    if (!admit_spending(operation.item(item), item.amount, time_ms)) return ApplyResult::nonsense;
    context_.recorder.record_frequent(ledger::Consumed{time_ms, {item.quota, item.shape, item.amount}});
  }
  if (operation.shadowed_levels != 0) count_shadowed(operation);
  ++context_.tally.reserves;
  return ApplyResult::done;
}

ALLOT_INLINE ApplyResult Applier::book_settlement(JournalEntry& operation, std::uint64_t time_ms) {
  const std::uint32_t slot = operation.head.slot();
  const ledger::LiveHold* hold = context_.ledger_state.hold(slot);
  if (hold == nullptr || hold->generation != operation.hold.id.generation) return ApplyResult::too_early;
  if (!std::ranges::equal(std::span(hold->items.data(), hold->items.size()),
                          std::span(operation.hold.items.data(), operation.hold.items.size())) ||
      !parts_.counters.is_held_on(slot, operation.shard))
    return ApplyResult::nonsense;

  ledger::Ended& event = operation.ending;
  event.slot = slot;
  event.settlement = booked(operation.head.settlement());
  event.time_ms = time_ms;
  if (event.settlement == ledger::SettlementKind::released ||
      (event.settlement == ledger::SettlementKind::expired && std::ranges::max(event.used) == 0))
    event.used.clear();
  if (parts_.windows.any_ended_by(time_ms) || parts_.allowances.any()) {
    for (std::size_t index = 0; index < event.used.size(); ++index) {
      if (!admit_spending(operation.item(hold->items[index]), event.used[index], time_ms))
        return ApplyResult::nonsense;
    }
  }
  if (hold->key)
    parts_.keys.on_settlement(shared(*hold->key), {slot, hold->generation, hold->created_ms},
                              operation.head.settlement());
  if (operation.shard != 0) {
    for (const ledger::RecordedItem& item : hold->items) parts_.counters.on_settlement(operation.item(item));
  }
  parts_.reaper.on_settlement(*hold);
  context_.recorder.record_frequent(event);
  parts_.slots.let_go(slot);
  return ApplyResult::done;
}

ApplyResult Applier::book(JournalEntry& operation, bool won, const Fences& fences) {
  const shm::EntryKind kind = operation.head.kind();
  if (operation.hold.items.empty()) [[unlikely]] {
    return kind == shm::EntryKind::extend ? book_extend(operation)
           : kind == shm::EntryKind::want ? answer_want(operation)
           : kind == shm::EntryKind::open ? answer_open(operation)
                                          : ApplyResult::done;
  }
  const std::uint64_t time_ms = std::min(operation.hold.id.created_ms, context_.now.ms);
  if (parts_.windows.holds_back(time_ms)) return ApplyResult::next_window;
  ApplyResult applied = ApplyResult::done;
  if (won) [[likely]] {
    applied = kind == shm::EntryKind::reserve      ? book_reserve(operation)
              : kind == shm::EntryKind::settlement ? book_settlement(operation, time_ms)
                                                   : book_consume(operation, time_ms);
  } else if (operation.head.keyed()) {
    if (context_.ledger_state.hold(operation.head.slot()) != nullptr) return ApplyResult::nonsense;
    parts_.keys.on_loss(operation.head.slot(), shared(*operation.hold.key));
  }
  if (applied == ApplyResult::done && parts_.recount.is_summing()) [[unlikely]] {
    parts_.recount.count(operation, won, fences);
  }
  return applied;
}

// Whatever this entry's result, the slot has the deadline that stands: extends in several journals may be
// drained in another order than they took effect.
[[gnu::noinline]] ApplyResult Applier::book_extend(const JournalEntry& operation) {
  const std::uint32_t slot = operation.head.slot();
  const shm::SlotWord word{context_.segment.slots[slot].word.load()};
  if (!word.is(operation.hold.id.generation, shm::SlotState::held)) return ApplyResult::done;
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

[[gnu::noinline]] ApplyResult Applier::answer_want(const JournalEntry& operation) {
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

[[gnu::noinline]] ApplyResult Applier::answer_open(const JournalEntry& operation) {
  const auto length = static_cast<std::uint32_t>(operation.words[1].peek());
  const auto budget = static_cast<std::uint32_t>(operation.words[1].peek() >> 32);
  if (length > shm::kMaxNameBytes || operation.head.words() != 2 + (length + 7) / 8)
    return ApplyResult::nonsense;
  std::array<std::uint64_t, (shm::kMaxNameBytes + 7) / 8> bytes{};
  for (unsigned word = 2; word < operation.head.words(); ++word)
    bytes[word - 2] = operation.words[word].peek();
  const std::string_view name(reinterpret_cast<const char*>(bytes.data()), length);
  const shm::ResultCode code = parts_.registry.open_for_client(name, budget);
  context_.recorder.after_write(
      [&answer = context_.segment.journals[operation.journal].answer,
       word = operation.number << 8 | static_cast<std::uint8_t>(code)] { answer.store(word); });
  return ApplyResult::done;
}

[[gnu::noinline]] void Applier::count_shadowed(const JournalEntry& operation) {
  for (std::uint64_t levels = operation.shadowed_levels; const auto& item : operation.hold.items) {
    context_.tally.shadow_refusals += (levels & 0xff) != 0 ? 1 : 0;
    for_each_level(
        context_.ledger_state, operation.item(item), [&](std::uint32_t quota, unsigned depth, auto) {
          if ((levels >> depth & 1) != 0)
            shadowed_[quota] = {context_.ledger_state.account(quota).serial, shadow_refusals(quota) + 1};
        });
    levels >>= 8;
  }
}

std::uint64_t Applier::shadow_refusals(std::uint32_t quota) const {
  const auto found = shadowed_.find(quota);
  return found != shadowed_.end() && found->second.first == context_.ledger_state.account(quota).serial
             ? found->second.second
             : 0;
}

}  // namespace allot::engine
