#include "shm/ops/reserve.hpp"

#include <utility>

namespace allot::shm {
namespace {

// A compiler may copy a u128 in one move, which stalls on the two stores that made it.
struct Halves {
  std::uint64_t low;
  std::uint64_t high;

  ALLOT_INLINE Halves& operator=(u128 word) {
    low = static_cast<std::uint64_t>(word);
    high = static_cast<std::uint64_t>(word >> 64);
    return *this;
  }
  ALLOT_INLINE operator u128() const { return u128{high} << 64 | low; }
};

// One level of one demand.
struct Step {
  Halves before;
  Halves after;
  Record* record;  // a shard, if the demand uses one
  std::uint64_t remaining;
  std::uint8_t demand;
  std::uint8_t depth;
  Kind kind;
  bool gate_is_open;
  bool bucket_was_full;

  [[nodiscard]] ALLOT_INLINE WideWord& word() const {
    return kind == Kind::rate ? record->bucket : record->counter;
  }
};

ALLOT_INLINE std::uint64_t left_of(const Record& record, std::uint64_t used) {
  const std::uint64_t limit = record.limit.peek();
  return limit - std::min(limit, used);
}

// What the rare branches need to know of an attempt. They get a copy, so that the rest stays in registers.
struct Call {
  Journal& journal;
  std::span<const Demand> demands;
  Now now;
  bool consumes;
  bool called;

  // Asked after the load of a word, like `revoked`: the daemon changes a route and then fences its path.
  [[nodiscard]] ALLOT_INLINE bool rerouted(const Demand& demand) const {
    return journal.segment().records[demand.quota].route.load() != demand.route.bits &&
           in_place(Safeguard::route_check);
  }
  // A consume leaves nothing in a concurrency, but must fit there like any other call.
  [[nodiscard]] ALLOT_INLINE u128 units(Kind kind, std::uint64_t amount) const {
    return !consumes ? as_reserved(amount) : as_committed(kind == Kind::capacity ? amount : 0);
  }
};

Ruling take_counter(const Call& call, const Operation& operation, Step& step, JournalWord& notes) {
  const Segment& segment = call.journal.segment();
  const Demand& demand = call.demands[step.demand];
  Record& record = *step.record;
  Ruling ruling{};
  const auto admit = [&](std::uint64_t used) {
    if (call.rerouted(demand)) return Verdict::rerouted;
    ruling = {Verdict::ok};
    if (used + demand.amount < record.gate.load()) return Verdict::ok;
    if (&record != &segment.level_of(demand.quota, step.depth))
      return Verdict::retry;  // a shard has no other rules
    ruling = rule_on_counter(segment, {demand.item(), call.called}, step.depth, used);
    if (ruling.verdict != Verdict::ok) return ruling.verdict;
    return leaves_siblings_their_guarantees(segment, demand.item(), step.depth, used) ? Verdict::ok
                                                                                      : Verdict::guaranteed;
  };
  Counter after{};
  ruling.verdict = step_up(call.journal, operation, record.counter, notes,
                           call.units(step.kind, demand.amount), admit, after);
  step.after = after.bits;
  step.remaining = left_of(record, after.used());
  return ruling;
}

Ruling take_bucket(const Call& call, Step& step) {
  const Demand& demand = call.demands[step.demand];
  Record& record = *step.record;
  const auto admit = [&](u128 debt, Rate rate) {
    return call.rerouted(demand) ? Ruling{Verdict::rerouted}
                                 : rule_on_bucket(record, {demand.item(), call.called}, debt, rate);
  };
  RateBucket after{};
  const Ruling ruling = draw_from_bucket(record, demand.amount, call.now, admit, after);
  const Rate rate = record.rate_of(after);
  step.after = after.bits;
  step.remaining = left_of(record, rate.amount_owed(after.debt(rate.ticks_at(call.now.us))));
  return ruling;
}

[[gnu::noinline]] Verdict take_by_the_rules(Call call, Operation operation, Step& step, JournalWord* items,
                                            JournalWord& notes) {
  if (step.gate_is_open) call.journal.back_off();
  const Ruling ruling =
      step.kind == Kind::rate ? take_bucket(call, step) : take_counter(call, operation, step, notes);
  JournalWord& target = items[2 * step.demand];
  if (ruling.verdict == Verdict::ok && ruling.shadowed)
    target.put(target.peek() | std::uint64_t{1} << (kShadowShift + step.depth));
  return ruling.verdict;
}

// Gives back the steps that were taken, each path from its leaf up, and publishes the loss.
[[gnu::noinline]] void lose(Call call, Operation operation, std::span<const Step> taken, JournalWord* notes) {
  bool stopped = operation.revoked();
  for (std::size_t index = taken.size(); index-- > 0;) {
    const Step& step = taken[index];
    const Demand& demand = call.demands[step.demand];
    if (step.kind == Kind::rate) {
      // Once revoked, the record may have been evicted and renamed.
      const Route route{call.journal.segment().records[demand.quota].route.load()};
      if (!stopped || route.serial() == demand.route.serial())
        return_to_bucket(*step.record, demand.amount, call.now.ms);
    } else if (!stopped) {
      stopped = !step_back(call.journal, operation, step.record->counter, notes[index], [&](Counter word) {
        return !call.consumes ? word.settled(demand.amount, 0)
                              : word.unspent(step.kind == Kind::capacity ? demand.amount : 0);
      });
    }
  }
  operation.publish(stopped ? Result::stopped : Result::lost);
}

template <bool Consumes>
class Reserving {
 public:
  ALLOT_INLINE Reserving(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                         Step* steps)
      : call_{journal, demands, now, Consumes, terms.called},
        segment_(journal.segment()),
        terms_(terms),
        key_(Consumes ? nullptr : terms.key),
        steps_(steps) {}

  ALLOT_INLINE Verdict run(Attempt& out) {
    if (!segment_.header->live_at(call_.now.ms)) [[unlikely]] {
      return Verdict::no_daemon;
    }
    JournalWord* const entry = call_.journal.room(most_entry_words(call_.demands.size()), Purpose::start);
    if (entry == nullptr) [[unlikely]] {
      return Verdict::no_journal;
    }
    items_ =
        entry + kOperationWords + (key_ != nullptr ? kKeyWords : 0) + (!Consumes && terms_.bound ? 1 : 0);
    notes_ = items_ + 2 * call_.demands.size();
    Verdict verdict = precheck(out.obstacle);
    // Last, since what is in the way may be this very key's, and its lines have had the time to arrive.
    if (key_ != nullptr) {
      out.search = search_key(segment_, *key_, terms_.key_use);
      if (out.search.verdict != Verdict::ok) return out.search.verdict;
    }
    if (verdict != Verdict::ok) [[unlikely]] {
      return verdict;
    }

    const Operation operation = Consumes ? open_consume(entry) : open_reserve(entry, out.grant.id);
    if (key_ != nullptr)
      verdict = link_key(segment_, Operation(operation), *key_, terms_.key_use, out.search);
    std::size_t taken = 0;
    if (verdict == Verdict::ok) verdict = take(operation, taken);
    // `revoked` is asked after a CAS, a full barrier, so a daemon that is retiring the segment either sees
    // this entry or is seen.
    if (verdict == Verdict::ok && !operation.revoked() && decide(operation, out.grant.id)) [[likely]] {
      operation.publish(Result::won);
      describe(out.grant);
      return Verdict::ok;
    }
    if (!Consumes) segment_.slots[out.grant.id.slot].void_if_pending(out.grant.id.generation);
    lose(call_, operation, {steps_, taken}, notes_);
    // The next attempt's precheck says what was in the way, if it still is.
    return verdict == Verdict::key_found || verdict == Verdict::rerouted ? verdict : Verdict::retry;
  }

 private:
  [[nodiscard]] ALLOT_INLINE std::uint64_t deadline_ms() const { return call_.now.ms + terms_.ttl_ms; }

  // It writes nothing that others read.
  ALLOT_INLINE Verdict precheck(Obstacle& obstacle) {
    bool gates_are_open = true;
    std::uint64_t tops = 0;  // a filter for the topmost levels so far: names share a level only below one
    for (std::size_t index = 0; index < call_.demands.size(); ++index) {
      const Demand& demand = call_.demands[index];
      const Item item = demand.item();
      items_[2 * index].put(item.target());
      items_[2 * index + 1].put(item.amount);
      const std::size_t first = count_;
      bool shares_levels = false;
      for (unsigned kinds = item.shape.bits, depth = 0; kinds != 0; kinds >>= 2, ++depth) {
        const auto kind = static_cast<Kind>(kinds & 3);
        if (kind == Kind::none) continue;
        Step& step = steps_[count_];
        step.record =
            kind == Kind::rate ? &segment_.level_of(item.quota, depth) : &segment_.counted_at(item, depth);
        step.demand = static_cast<std::uint8_t>(index);
        step.depth = static_cast<std::uint8_t>(depth);
        step.kind = kind;
        step.before = step.word().guess();
        if (count_ == first) {
          const std::uint64_t top = std::uint64_t{1}
                                    << (reinterpret_cast<std::uintptr_t>(step.record) / 64 % 64);
          shares_levels = (std::exchange(tops, tops | top) & top) != 0;
        }
        if (shares_levels) expect_after_earlier(step, first);
        gates_are_open &= kind == Kind::rate ? plan_draw(step, item.amount) : plan_take(step, item.amount);
        notes_[count_++].put(Note::of(version_of(step.after)).bits);
      }
      if (call_.rerouted(demand)) [[unlikely]] {
        return Verdict::rerouted;
      }
    }
    if (!gates_are_open) [[unlikely]] {
      obstacle = find_obstacle(segment_, call_.demands, call_.called, call_.now);
      if (obstacle.verdict != Verdict::ok) return obstacle.verdict;
    }
    if (key_ != nullptr && segment_.header->keys_full.peek() != 0) return Verdict::no_key_room;
    return Consumes || call_.journal.has_slot() ? Verdict::ok : Verdict::no_slot;
  }

  ALLOT_INLINE void expect_after_earlier(Step& step, std::size_t earlier_steps) const {
    for (const Step& earlier : std::span(steps_, earlier_steps)) {
      if (&earlier.word() == &step.word()) step.before = u128{earlier.after};
    }
  }

  ALLOT_INLINE bool plan_take(Step& step, std::uint64_t amount) const {
    const Counter before{step.before};
    step.after = before.taken(call_.units(step.kind, amount)).bits;
    step.remaining = left_of(*step.record, Counter{step.after}.used());
    step.bucket_was_full = false;
    return step.gate_is_open = before.used() + amount < step.record->gate.load();
  }

  ALLOT_INLINE bool plan_draw(Step& step, std::uint64_t amount) const {
    const RateBucket before{step.before};
    const Rate rate = step.record->rate_of(before);
    const u128 now_ticks = rate.ticks_at(call_.now.us);
    const u128 debt = before.debt(now_ticks);
    const std::uint64_t owed = rate.amount_owed(debt) + amount;
    step.after = before.next(now_ticks + debt + rate.cost(amount)).bits;
    step.remaining = left_of(*step.record, owed);
    step.bucket_was_full = debt == 0;
    return step.gate_is_open = owed < step.record->gate.load();
  }

  [[nodiscard]] ALLOT_INLINE Operation open_entry(EntryKind kind, JournalWord* entry,
                                                  const HoldId& id) const {
    const Timing timing = Timing::of(id.generation, id.created_ms, Consumes ? 0 : terms_.ttl_ms);
    entry[1].put(timing.first);
    entry[2].put(timing.second);
    const std::uint64_t words = notes_ + count_ - entry;
    const EntryHead head = EntryHead::of(kind, words, id.slot, call_.demands.size());
    return call_.journal.open(head.with_flags(key_ != nullptr, !Consumes && terms_.bound), words);
  }

  [[nodiscard]] ALLOT_INLINE Operation open_consume(JournalWord* entry) const {
    return open_entry(EntryKind::consume, entry, {0, 0, call_.now.ms});
  }

  ALLOT_INLINE Operation open_reserve(JournalWord* entry, HoldId& id) const {
    const std::uint32_t index = call_.journal.take_slot();
    Slot& slot = segment_.slots[index];
    prefetch_once(&(&slot + 7)->word);
    prefetch_once(&(&slot + 7)->key);
    prefetch_to_write(&(&slot + 4)->word);
    prefetch_to_write(&(&slot + 4)->key);
    id = {index, static_cast<std::uint32_t>(slot.word.high() >> 32) + 1, call_.now.ms};
    slot.word.reset(SlotWord::of(id.generation, State::pending, 0, deadline_ms()).bits);
    slot.stamp.store(SlotStamp::of(id.created_ms, call_.demands.size()).bits);
    slot.holder.store(call_.journal.holder());
    for (unsigned at = 0; at < call_.demands.size(); ++at)
      segment_.item_of(index, at).store(call_.demands[at].item());
    if (key_ != nullptr) {
      slot.set_key(*key_);
      entry[kOperationWords].put(key_->low);
      entry[kOperationWords + 1].put(key_->second_word());
    }
    if (terms_.bound) items_[-1].put(std::bit_cast<Holder>(call_.journal.holder()).session);
    return open_entry(EntryKind::reserve, entry, id);
  }

  // Each path from its root down.
  ALLOT_INLINE Verdict take(const Operation& operation, std::size_t& taken) const {
    for (; taken < count_; ++taken) {
      Step& step = steps_[taken];
      Record& record = *step.record;
      if (step.bucket_was_full) record.last_full_ms.put(static_cast<std::uint32_t>(call_.now.ms));
      if (!step.gate_is_open || !step.word().replace(step.before, step.after)) [[unlikely]] {
        const Verdict verdict = take_by_the_rules(call_, operation, step, items_, notes_[taken]);
        if (verdict != Verdict::ok) return verdict;
      }
      record.updated_ms.put(call_.now.ms);
      if (!Consumes) record.cover_deadline(deadline_ms());
    }
    return Verdict::ok;
  }

  [[nodiscard]] ALLOT_INLINE bool decide(const Operation& operation, const HoldId& id) const {
    if (Consumes) return operation.win();
    return segment_.slots[id.slot].word.replace_high(SlotWord::of(id.generation, State::pending, 0, 0).bits,
                                                     SlotWord::of(id.generation, State::held, 0, 0).bits);
  }

  ALLOT_INLINE void describe(Grant& grant) const {
    const Step* step = steps_;
    for (std::size_t index = 0; index < call_.demands.size(); ++index) {
      const Demand& demand = call_.demands[index];
      const Step* least = step;
      for (++step; step != steps_ + count_ && step->demand == index; ++step) {
        if (step->remaining <= least->remaining) least = step;
      }
      const Record& level =
          demand.shard == 0 ? *least->record : segment_.level_of(demand.quota, least->depth);
      grant.tightest[index] = {most_at_once(level), least->remaining,
                               least->kind == Kind::rate
                                   ? full_again_ms(segment_, level, {least->after}, call_.now)
                                   : window_end_ms(level)};
      if (index != 0) continue;
      const Record& leaf = segment_.records[demand.quota];
      const Step& last = step[-1];
      grant.version = last.record != &leaf ? leaf.version()
                                           : leaf.widen(version_of(last.after),
                                                        last.kind == Kind::rate ? leaf.counter : leaf.bucket);
    }
  }

  const Call call_;
  const Segment& segment_;
  const Terms& terms_;
  const KeyClaim* const key_;
  Step* const steps_;
  std::size_t count_ = 0;
  JournalWord* items_ = nullptr;
  JournalWord* notes_ = nullptr;
};

using Steps = std::array<Step, kMaxItems * kMaxDepth>;

}  // namespace

Verdict try_reserve(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                    Attempt& out) {
  Steps steps;
  return Reserving<false>(journal, demands, terms, now, steps.data()).run(out);
}

Verdict try_consume(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                    Attempt& out) {
  Steps steps;
  return Reserving<true>(journal, demands, terms, now, steps.data()).run(out);
}

}  // namespace allot::shm
