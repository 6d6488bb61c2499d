#include "shm/ops/reserve.hpp"

#include <new>
#include <utility>

namespace allot::shm {
namespace {

// One level of one demand.
struct Step {
  Halves before;
  Halves after;
  Record* record;  // a shard, if the demand uses one
  std::uint64_t remaining;
  std::uint64_t refill_us;  // of a bucket: until it is full again
  std::uint32_t kinds;      // the shape of the path from this level down
  bool is_under_limit;
  bool was_full;  // of a bucket

  [[nodiscard]] ALLOT_INLINE Kind kind() const { return static_cast<Kind>(kinds & 3); }
  [[nodiscard]] ALLOT_INLINE bool is_leaf() const { return kinds < 4; }
  [[nodiscard]] ALLOT_INLINE WideWord& word() const {
    return kind() == Kind::rate ? record->bucket : record->counter;
  }
  [[nodiscard]] unsigned depth_in(const BoundDemand& demand) const {
    return demand.plan.shape().length() - Shape{static_cast<std::uint16_t>(kinds)}.length();
  }
};

// An attempt, as its parts share it.
struct Call {
  // Not an aggregate, which would clear the steps.
  ALLOT_INLINE Call(JournalWriter& with, std::span<const BoundDemand> asked, Now time, bool is_consume,
                    bool is_called, JournalWord* item_words)
      : writer(with), demands(asked), now(time), consumes(is_consume), called(is_called), items(item_words) {}

  JournalWriter& writer;
  std::span<const BoundDemand> demands;
  Now now;
  bool consumes;
  bool called;
  JournalWord* items;  // in the entry, where the notes follow them
  std::array<Step, kMaxItems * kMaxDepth> steps;

  [[nodiscard]] std::size_t demand_of(const Step& step) const {
    return std::count_if(steps.data(), &step, [](const Step& earlier) { return earlier.is_leaf(); });
  }
  [[nodiscard]] JournalWord* note_of(const Step* step) const {
    return items + 2 * demands.size() + (step - steps.data());
  }
};

ALLOT_INLINE std::uint64_t left_of(const Record& record, std::uint64_t used) {
  const std::uint64_t limit = record.limit.peek();
  return limit - std::min(limit, used);
}

// Asked after the load of a word, like `revoked`: the daemon changes a plan and then fences its path.
ALLOT_INLINE bool replanned(const Segment& segment, const BoundDemand& demand) {
  return segment.records[demand.quota].plan.load() != demand.plan.bits && in_place(Safeguard::plan_check);
}

// A consume leaves nothing in a concurrency, but must fit there like any other call.
ALLOT_INLINE Halves units_of(bool consumes, Kind kind, std::uint64_t amount) {
  return !consumes ? as_reserved(amount) : as_committed(kind == Kind::capacity ? amount : 0);
}

Admission take_counter(const Call& call, const Operation& operation, const BoundDemand& demand, Step& step) {
  const Segment& segment = call.writer.segment();
  Record& record = *step.record;
  Admission admission{};
  const auto admit = [&](std::uint64_t used) {
    if (replanned(segment, demand)) return ResultCode::replanned;
    admission = {ResultCode::ok};
    if (used + demand.amount < record.effective_limit.load()) return ResultCode::ok;
    const unsigned depth = step.depth_in(demand);
    if (&record != &segment.level_of(demand.quota, depth))
      return ResultCode::retry;  // a shard has no other rules
    admission = rule_on_counter(segment, {demand.item(), call.called}, depth, used);
    if (admission.code != ResultCode::ok) return admission.code;
    return leaves_siblings_their_guarantees(segment, demand.item(), depth, used) ? ResultCode::ok
                                                                                 : ResultCode::guaranteed;
  };
  Counter after{};
  admission.code = step_up(call.writer, operation, record.counter, *call.note_of(&step),
                           units_of(call.consumes, step.kind(), demand.amount), admit, after);
  step.after = after.bits;
  step.remaining = left_of(record, after.used());
  return admission;
}

Admission take_bucket(const Call& call, const BoundDemand& demand, Step& step) {
  Record& record = *step.record;
  const auto admit = [&](u128 debt, Rate rate) {
    return replanned(call.writer.segment(), demand)
               ? Admission{ResultCode::replanned}
               : rule_on_bucket(record, {demand.item(), call.called}, debt, rate);
  };
  RateBucket after{};
  const Admission admission = draw_from_bucket(record, demand.amount, call.now, admit, after);
  const Rate rate = record.rate_of(after);
  const u128 debt = after.debt(rate.ticks_at(call.now.us));
  step.after = after.bits;
  step.remaining = left_of(record, rate.amount_owed(debt));
  step.refill_us = rate.microseconds(debt);
  return admission;
}

[[gnu::noinline]] ResultCode take_by_the_rules(const Call& call, const Operation& operation, Step& step) {
  if (step.is_under_limit) call.writer.back_off();
  const std::size_t index = call.demand_of(step);
  const BoundDemand& demand = call.demands[index];
  const Admission admission = step.kind() == Kind::rate ? take_bucket(call, demand, step)
                                                        : take_counter(call, operation, demand, step);
  JournalWord& target = call.items[2 * index];
  if (admission.code == ResultCode::ok && admission.shadowed)
    target.put(target.peek() | std::uint64_t{1} << (kShadowShift + step.depth_in(demand)));
  return admission.code;
}

// Gives back the steps before `untaken`, each path from its leaf up, and publishes the loss.
[[gnu::noinline]] void lose(const Call& call, const Operation& operation, const Step* untaken) {
  bool stopped = operation.revoked();
  for (const Step* step = untaken; step-- != call.steps.data();) {
    const BoundDemand& demand = call.demands[call.demand_of(*step)];
    if (step->kind() == Kind::rate) {
      // Once revoked, the record may have been evicted and renamed.
      const CallPlan plan{call.writer.segment().records[demand.quota].plan.load()};
      if (!stopped || plan.serial() == demand.plan.serial())
        return_to_bucket(*step->record, demand.amount, call.now.ms);
    } else if (!stopped) {
      stopped =
          !step_back(call.writer, operation, step->record->counter, *call.note_of(step), [&](Counter word) {
            return !call.consumes ? word.settled(demand.amount, 0)
                                  : word.unspent(step->kind() == Kind::capacity ? demand.amount : 0);
          });
    }
  }
  operation.publish(stopped ? EntryResult::stopped : EntryResult::lost);
}

// A word that an earlier name of the call changes too will be as that step leaves it.
ALLOT_INLINE Halves expected_in(const WideWord& word, const Step* earlier, const Step* end) {
  Halves expected = word.guess();
  for (; earlier != end; ++earlier) [[unlikely]] {
    if (&earlier->word() == &word) expected = earlier->after;
  }
  return expected;
}

// Both return what the level would then use.
ALLOT_INLINE std::uint64_t plan_take(Step& step, Counter before, Halves units, std::uint64_t amount) {
  step.before = before.bits;
  step.after = before.taken(units).bits;
  return before.used() + amount;
}

[[gnu::noinline]] std::uint64_t plan_draw(Step& step, RateBucket before, std::uint64_t amount,
                                          std::uint64_t now_us) {
  const Rate rate = step.record->rate_of(before);
  const u128 now_ticks = rate.ticks_at(now_us);
  u128 debt = rate.cost(amount);
  step.was_full = before.full_at() <= now_ticks;
  if (!step.was_full) {
    amount += rate.amount_owed(before.full_at() - now_ticks);
    debt += before.full_at() - now_ticks;
  }
  step.before = before.bits;
  step.after = before.next(now_ticks + debt).bits;
  step.refill_us = rate.microseconds(debt);
  return amount;
}

// Fills in the steps, and the entry's items and notes. It writes nothing that others read. Returns where the
// steps end, or null if a plan has changed.
template <bool Consumes>
ALLOT_INLINE Step* plan_steps(Call& call, bool& are_under_limits) {
  const Segment& segment = call.writer.segment();
  Step* step = call.steps.data();
  JournalWord* item_words = call.items;
  JournalWord* note = item_words + 2 * call.demands.size();
  std::uint64_t roots = 0;  // a filter: names share a level only if they share their first
  for (const BoundDemand& demand : call.demands) {
    const Item item = demand.item();
    item_words++->put(item.target());
    item_words++->put(item.amount);
    const std::uint64_t root = std::uint64_t{1} << segment.records[item.quota].path[0].peek() % 64;
    const Step* const rivals_end =
        (std::exchange(roots, roots | root) & root) != 0 ? step : call.steps.data();
    for_each_step(segment, item, [&](Record& record, unsigned kinds) ALLOT_LAMBDA {
      step->record = &record;
      step->kinds = kinds;
      const auto kind = static_cast<Kind>(kinds & 3);
      const std::uint64_t used =
          kind == Kind::rate ? plan_draw(*step, {expected_in(record.bucket, call.steps.data(), rivals_end)},
                                         item.amount, call.now.us)
                             : plan_take(*step, {expected_in(record.counter, call.steps.data(), rivals_end)},
                                         units_of(Consumes, kind, item.amount), item.amount);
      note++->put(RecordedVersion::of(version_of(step->after)).bits);
      step->remaining = left_of(record, Consumes && kind == Kind::concurrency ? used - item.amount : used);
      step->is_under_limit = true;
      if (used >= record.effective_limit.load()) [[unlikely]] {
        step->is_under_limit = are_under_limits = false;
      }
      ++step;
    });
    if (replanned(segment, demand)) [[unlikely]] {
      return nullptr;
    }
  }
  return step;
}

ALLOT_INLINE HoldId prepare_slot(const Call& call, const ReserveTerms& terms) {
  const Segment& segment = call.writer.segment();
  const std::uint32_t index = call.writer.take_slot();
  Slot& slot = segment.slots[index];
  prefetch_once(&(&slot + 7)->word);
  prefetch_to_write(&(&slot + 4)->word);
  // The next calls are most likely like this one.
  if (call.demands.size() > Slot::kItemsInFirstLine || terms.key != nullptr) {
    prefetch_once(&(&slot + 7)->key);
    prefetch_to_write(&(&slot + 4)->key);
  }
  const HoldId id{index, static_cast<std::uint32_t>(slot.word.high() >> 32) + 1, call.now.ms};
  slot.word.reset(SlotWord::of(id.generation, SlotState::pending, 0, id.created_ms + terms.ttl_ms).bits);
  slot.stamp.store(SlotStamp::of(id.created_ms, call.demands.size()).bits);
  slot.holder.store(call.writer.holder());
  const JournalWord* words = call.items;
  segment.for_each_item(index, call.demands.size(), [&](SharedItem& item) ALLOT_LAMBDA {
    item.target.store(words++->peek());
    item.amount.store(words++->peek());
  });
  if (terms.key != nullptr) slot.set_key(*terms.key);
  return id;
}

// Each path from its root down. It leaves `step` at the first that was not taken.
template <bool Consumes>
ALLOT_INLINE ResultCode take(const Call& call, const Operation& operation, Step*& step, const Step* end,
                             std::uint64_t deadline_ms) {
  for (const std::uint64_t now_ms = call.now.ms; step != end; ++step) {
    Record& record = *step->record;
    if (step->kind() == Kind::rate && step->was_full)
      record.last_full_ms.put(static_cast<std::uint32_t>(now_ms));
    if (!step->is_under_limit || !step->word().replace(step->before, step->after)) [[unlikely]] {
      const ResultCode code = take_by_the_rules(call, Operation(operation), *step);
      if (code != ResultCode::ok) return code;
    }
    record.updated_ms.put(now_ms);
    if (!Consumes) record.cover_deadline(deadline_ms);
  }
  // No CAS touches a price's record, so no fence can protect it from eviction. This comes after the budget's
  // CAS, a full barrier: the daemon either sees this entry, or its closing of the plan is seen.
  for (const BoundDemand* demand = &call.demands.back(); demand->plan.shape().bits == 0; --demand) {
    if (replanned(call.writer.segment(), *demand)) return ResultCode::replanned;
  }
  return ResultCode::ok;
}

ALLOT_INLINE void describe(const Call& call, const Step* end, Grant& grant) {
  const Segment& segment = call.writer.segment();
  const Step* step = call.steps.data();
  const BoundDemand* demand = call.demands.data();
  for (Tightest* tightest = grant.tightest.data(); step != end; ++step, ++demand, ++tightest) {
    const Step* least = step;
    while (!step->is_leaf()) {
      ++step;
      if (step->remaining <= least->remaining) least = step;
    }
    const Record* level = least->record;
    if (demand->shard != 0) [[unlikely]] {
      level = &segment.level_of(demand->quota, least->depth_in(*demand));
    }
    tightest->remaining = least->remaining;
    tightest->limit = most_at_once(*level);
    tightest->resets_at_ms = least->kind() == Kind::rate ? wall_ms_after(segment, call.now, least->refill_us)
                                                         : window_end_ms(*level);
    if (tightest != grant.tightest.data()) continue;
    const Record& leaf = segment.records[demand->quota];
    grant.version =
        step->record != &leaf
            ? leaf.version()
            : leaf.widen(version_of(step->after), step->kind() == Kind::rate ? leaf.counter : leaf.bucket);
  }
}

template <bool Consumes>
ALLOT_INLINE ResultCode attempt(JournalWriter& writer, std::span<const BoundDemand> demands,
                                const ReserveTerms& terms, Now now, Attempt& out) {
  const Segment& segment = writer.segment();
  if (!segment.header->live_at(now.ms)) [[unlikely]] {
    return ResultCode::no_daemon;
  }
  JournalWord* const entry = writer.room(most_entry_words(demands.size()), Purpose::start);
  if (entry == nullptr) [[unlikely]] {
    return ResultCode::journal_full;
  }
  const KeyClaim* const key = terms.key;
  const bool is_keyed = !Consumes && key != nullptr;
  JournalWord* word = entry + kOperationWords;
  EntryHead head = EntryHead::of(Consumes ? EntryKind::consume : EntryKind::reserve, 0, 0, demands.size());
  if (is_keyed) {
    word++->put(key->low);
    word++->put(key->second_word());
    head = head.with_flags(true, false);
  }
  if (!Consumes && terms.bound) {
    word++->put(std::bit_cast<Holder>(writer.holder()).session);
    head = head.with_flags(false, true);
  }
  Call call(writer, demands, now, Consumes, terms.called, word);

  bool are_under_limits = true;
  const Step* const end = plan_steps<Consumes>(call, are_under_limits);
  ResultCode code = end != nullptr ? ResultCode::ok : ResultCode::replanned;
  if (!are_under_limits && code == ResultCode::ok) [[unlikely]] {
    out.level_refusal = find_refusal(segment, call.demands, call.called, call.now);
    code = out.level_refusal.code;
  }
  // Last, since what is in the way may be this very key's, and its lines have had the time to arrive.
  if (is_keyed) {
    // In place, since a copy would stall on the stores that made it.
    new (&out.search) KeySearch(search_key(segment, *key, terms.key_use));
    if (out.search.code != ResultCode::ok) return out.search.code;
    if (code == ResultCode::ok && segment.header->keys_full.peek() != 0) return ResultCode::no_key_room;
  }
  if (code != ResultCode::ok) [[unlikely]] {
    return code;
  }
  if (!Consumes && !writer.has_slot()) [[unlikely]] {
    return ResultCode::no_slot;
  }

  const HoldId id = Consumes ? HoldId{0, 0, call.now.ms} : prepare_slot(call, terms);
  out.grant.id = id;
  const Timing timing = Timing::of(id.generation, id.created_ms, Consumes ? 0 : terms.ttl_ms);
  entry[1].put(timing.first);
  entry[2].put(timing.second);
  const std::uint64_t words = call.note_of(end) - entry;
  head.bits |= EntryHead::of({}, words, id.slot).bits;
  const Operation operation = writer.open(head, words);
  if (is_keyed) code = link_key(segment, Operation(operation), *key, terms.key_use, out.search);
  Step* step = call.steps.data();
  if (code == ResultCode::ok) code = take<Consumes>(call, operation, step, end, id.created_ms + terms.ttl_ms);
  // `revoked` is asked after a CAS, a full barrier, so a daemon that is retiring the segment either sees this
  // entry or is seen.
  if (code == ResultCode::ok && !operation.revoked() &&
      (Consumes ? operation.win() : segment.slots[id.slot].hold_if_pending(id.generation))) [[likely]] {
    operation.publish(EntryResult::won);
    describe(call, end, out.grant);
    return ResultCode::ok;
  }
  if (!Consumes) segment.slots[id.slot].void_if_pending(id.generation);
  lose(call, Operation(operation), step);
  // The next attempt's precheck says what was in the way, if it still is.
  return code == ResultCode::key_found || code == ResultCode::replanned ? code : ResultCode::retry;
}

}  // namespace

ResultCode try_reserve(JournalWriter& writer, std::span<const BoundDemand> demands, const ReserveTerms& terms,
                       Now now, Attempt& out) {
  return attempt<false>(writer, demands, terms, now, out);
}

ResultCode try_consume(JournalWriter& writer, std::span<const BoundDemand> demands, const ReserveTerms& terms,
                       Now now, Attempt& out) {
  return attempt<true>(writer, demands, terms, now, out);
}

}  // namespace allot::shm
