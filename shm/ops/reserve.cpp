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
  bool is_under_limit;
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
  JournalWriter& writer;
  std::span<const BoundDemand> demands;
  Now now;
  bool consumes;
  bool called;

  // Asked after the load of a word, like `revoked`: the daemon changes a plan and then fences its path.
  [[nodiscard]] ALLOT_INLINE bool replanned(const BoundDemand& demand) const {
    return writer.segment().records[demand.quota].plan.load() != demand.plan.bits &&
           in_place(Safeguard::plan_check);
  }
  // A consume leaves nothing in a concurrency, but must fit there like any other call.
  [[nodiscard]] ALLOT_INLINE u128 units(Kind kind, std::uint64_t amount) const {
    return !consumes ? as_reserved(amount) : as_committed(kind == Kind::capacity ? amount : 0);
  }
};

Admission take_counter(const Call& call, const Operation& operation, Step& step, JournalWord& versions) {
  const Segment& segment = call.writer.segment();
  const BoundDemand& demand = call.demands[step.demand];
  Record& record = *step.record;
  Admission admission{};
  const auto admit = [&](std::uint64_t used) {
    if (call.replanned(demand)) return ResultCode::replanned;
    admission = {ResultCode::ok};
    if (used + demand.amount < record.effective_limit.load()) return ResultCode::ok;
    if (&record != &segment.level_of(demand.quota, step.depth))
      return ResultCode::retry;  // a shard has no other rules
    admission = rule_on_counter(segment, {demand.item(), call.called}, step.depth, used);
    if (admission.code != ResultCode::ok) return admission.code;
    return leaves_siblings_their_guarantees(segment, demand.item(), step.depth, used)
               ? ResultCode::ok
               : ResultCode::guaranteed;
  };
  Counter after{};
  admission.code = step_up(call.writer, operation, record.counter, versions,
                           call.units(step.kind, demand.amount), admit, after);
  step.after = after.bits;
  step.remaining = left_of(record, after.used());
  return admission;
}

Admission take_bucket(const Call& call, Step& step) {
  const BoundDemand& demand = call.demands[step.demand];
  Record& record = *step.record;
  const auto admit = [&](u128 debt, Rate rate) {
    return call.replanned(demand) ? Admission{ResultCode::replanned}
                                  : rule_on_bucket(record, {demand.item(), call.called}, debt, rate);
  };
  RateBucket after{};
  const Admission admission = draw_from_bucket(record, demand.amount, call.now, admit, after);
  const Rate rate = record.rate_of(after);
  step.after = after.bits;
  step.remaining = left_of(record, rate.amount_owed(after.debt(rate.ticks_at(call.now.us))));
  return admission;
}

[[gnu::noinline]] ResultCode take_by_the_rules(Call call, Operation operation, Step& step, JournalWord* items,
                                               JournalWord& versions) {
  if (step.is_under_limit) call.writer.back_off();
  const Admission admission =
      step.kind == Kind::rate ? take_bucket(call, step) : take_counter(call, operation, step, versions);
  JournalWord& target = items[2 * step.demand];
  if (admission.code == ResultCode::ok && admission.shadowed)
    target.put(target.peek() | std::uint64_t{1} << (kShadowShift + step.depth));
  return admission.code;
}

// Gives back the steps that were taken, each path from its leaf up, and publishes the loss.
[[gnu::noinline]] void lose(Call call, Operation operation, std::span<const Step> taken,
                            JournalWord* versions) {
  bool stopped = operation.revoked();
  for (std::size_t index = taken.size(); index-- > 0;) {
    const Step& step = taken[index];
    const BoundDemand& demand = call.demands[step.demand];
    if (step.kind == Kind::rate) {
      // Once revoked, the record may have been evicted and renamed.
      const CallPlan plan{call.writer.segment().records[demand.quota].plan.load()};
      if (!stopped || plan.serial() == demand.plan.serial())
        return_to_bucket(*step.record, demand.amount, call.now.ms);
    } else if (!stopped) {
      stopped = !step_back(call.writer, operation, step.record->counter, versions[index], [&](Counter word) {
        return !call.consumes ? word.settled(demand.amount, 0)
                              : word.unspent(step.kind == Kind::capacity ? demand.amount : 0);
      });
    }
  }
  operation.publish(stopped ? EntryResult::stopped : EntryResult::lost);
}

template <bool Consumes>
class Reserving {
 public:
  ALLOT_INLINE Reserving(JournalWriter& writer, std::span<const BoundDemand> demands,
                         const ReserveTerms& terms, Now now, Step* steps)
      : call_{writer, demands, now, Consumes, terms.called},
        segment_(writer.segment()),
        terms_(terms),
        key_(Consumes ? nullptr : terms.key),
        steps_(steps) {}

  ALLOT_INLINE ResultCode run(Attempt& out) {
    if (!segment_.header->live_at(call_.now.ms)) [[unlikely]] {
      return ResultCode::no_daemon;
    }
    JournalWord* const entry = call_.writer.room(most_entry_words(call_.demands.size()), Purpose::start);
    if (entry == nullptr) [[unlikely]] {
      return ResultCode::journal_full;
    }
    items_ =
        entry + kOperationWords + (key_ != nullptr ? kKeyWords : 0) + (!Consumes && terms_.bound ? 1 : 0);
    versions_ = items_ + 2 * call_.demands.size();
    ResultCode code = precheck(out.level_refusal);
    // Last, since what is in the way may be this very key's, and its lines have had the time to arrive.
    if (key_ != nullptr) {
      out.search = search_key(segment_, *key_, terms_.key_use);
      if (out.search.code != ResultCode::ok) return out.search.code;
    }
    if (code != ResultCode::ok) [[unlikely]] {
      return code;
    }

    const Operation operation = Consumes ? open_consume(entry) : open_reserve(entry, out.grant.id);
    if (key_ != nullptr) code = link_key(segment_, Operation(operation), *key_, terms_.key_use, out.search);
    std::size_t taken = 0;
    if (code == ResultCode::ok) code = take(operation, taken);
    if (code == ResultCode::ok) code = recheck_prices();
    // `revoked` is asked after a CAS, a full barrier, so a daemon that is retiring the segment either sees
    // this entry or is seen.
    if (code == ResultCode::ok && !operation.revoked() && decide(operation, out.grant.id)) [[likely]] {
      operation.publish(EntryResult::won);
      describe(out.grant);
      return ResultCode::ok;
    }
    if (!Consumes) segment_.slots[out.grant.id.slot].void_if_pending(out.grant.id.generation);
    lose(call_, operation, {steps_, taken}, versions_);
    // The next attempt's precheck says what was in the way, if it still is.
    return code == ResultCode::key_found || code == ResultCode::replanned ? code : ResultCode::retry;
  }

 private:
  [[nodiscard]] ALLOT_INLINE std::uint64_t deadline_ms() const { return call_.now.ms + terms_.ttl_ms; }

  // It writes nothing that others read.
  ALLOT_INLINE ResultCode precheck(LevelRefusal& level_refusal) {
    bool are_under_limits = true;
    std::uint64_t tops = 0;  // a filter for the topmost levels so far: names share a level only below one
    for (std::size_t index = 0; index < call_.demands.size(); ++index) {
      const BoundDemand& demand = call_.demands[index];
      const Item item = demand.item();
      items_[2 * index].put(item.target());
      items_[2 * index + 1].put(item.amount);
      const std::size_t first = count_;
      bool shares_levels = false;
      for (unsigned kinds = item.shape.bits, depth = 0; kinds != 0; kinds >>= 2, ++depth) {
        const auto kind = static_cast<Kind>(kinds & 3);
        if (kind == Kind::none) continue;
        Step& step = steps_[count_];
        step.record = &record_of_step(segment_, item, depth, kind, kinds >> 2 == 0);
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
        are_under_limits &= kind == Kind::rate ? plan_draw(step, item.amount) : plan_take(step, item.amount);
        versions_[count_++].put(RecordedVersion::of(version_of(step.after)).bits);
      }
      if (call_.replanned(demand)) [[unlikely]] {
        return ResultCode::replanned;
      }
    }
    if (!are_under_limits) [[unlikely]] {
      level_refusal = find_refusal(segment_, call_.demands, call_.called, call_.now);
      if (level_refusal.code != ResultCode::ok) return level_refusal.code;
    }
    if (key_ != nullptr && segment_.header->keys_full.peek() != 0) return ResultCode::no_key_room;
    return Consumes || call_.writer.has_slot() ? ResultCode::ok : ResultCode::no_slot;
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
    return step.is_under_limit = before.used() + amount < step.record->effective_limit.load();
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
    return step.is_under_limit = owed < step.record->effective_limit.load();
  }

  [[nodiscard]] ALLOT_INLINE Operation open_entry(EntryKind kind, JournalWord* entry,
                                                  const HoldId& id) const {
    const Timing timing = Timing::of(id.generation, id.created_ms, Consumes ? 0 : terms_.ttl_ms);
    entry[1].put(timing.first);
    entry[2].put(timing.second);
    const std::uint64_t words = versions_ + count_ - entry;
    const EntryHead head = EntryHead::of(kind, words, id.slot, call_.demands.size());
    return call_.writer.open(head.with_flags(key_ != nullptr, !Consumes && terms_.bound), words);
  }

  [[nodiscard]] ALLOT_INLINE Operation open_consume(JournalWord* entry) const {
    return open_entry(EntryKind::consume, entry, {0, 0, call_.now.ms});
  }

  ALLOT_INLINE Operation open_reserve(JournalWord* entry, HoldId& id) const {
    const std::uint32_t index = call_.writer.take_slot();
    Slot& slot = segment_.slots[index];
    prefetch_once(&(&slot + 7)->word);
    prefetch_once(&(&slot + 7)->key);
    prefetch_to_write(&(&slot + 4)->word);
    prefetch_to_write(&(&slot + 4)->key);
    if (call_.demands.size() > Slot::kInlineItems) prefetch_to_write(&segment_.slot_overflows[index] + 4);
    id = {index, static_cast<std::uint32_t>(slot.word.high() >> 32) + 1, call_.now.ms};
    slot.word.reset(SlotWord::of(id.generation, SlotState::pending, 0, deadline_ms()).bits);
    slot.stamp.store(SlotStamp::of(id.created_ms, call_.demands.size()).bits);
    slot.holder.store(call_.writer.holder());
    for (unsigned at = 0; at < call_.demands.size(); ++at)
      segment_.item_of(index, at).store(call_.demands[at].item());
    if (key_ != nullptr) {
      slot.set_key(*key_);
      entry[kOperationWords].put(key_->low);
      entry[kOperationWords + 1].put(key_->second_word());
    }
    if (terms_.bound) items_[-1].put(std::bit_cast<Holder>(call_.writer.holder()).session);
    return open_entry(EntryKind::reserve, entry, id);
  }

  // Each path from its root down.
  ALLOT_INLINE ResultCode take(const Operation& operation, std::size_t& taken) const {
    for (; taken < count_; ++taken) {
      Step& step = steps_[taken];
      Record& record = *step.record;
      if (step.bucket_was_full) record.last_full_ms.put(static_cast<std::uint32_t>(call_.now.ms));
      if (!step.is_under_limit || !step.word().replace(step.before, step.after)) [[unlikely]] {
        const ResultCode code = take_by_the_rules(call_, operation, step, items_, versions_[taken]);
        if (code != ResultCode::ok) return code;
      }
      record.updated_ms.put(call_.now.ms);
      if (!Consumes) record.cover_deadline(deadline_ms());
    }
    return ResultCode::ok;
  }

  // No CAS touches a price's record, so no fence can protect it from eviction. This comes after the budget's
  // CAS, a full barrier: the daemon either sees this entry, or its closing of the plan is seen.
  [[nodiscard]] ALLOT_INLINE ResultCode recheck_prices() const {
    for (const BoundDemand* demand = &call_.demands.back(); demand->plan.shape().bits == 0; --demand) {
      if (call_.replanned(*demand)) return ResultCode::replanned;
    }
    return ResultCode::ok;
  }

  [[nodiscard]] ALLOT_INLINE bool decide(const Operation& operation, const HoldId& id) const {
    if (Consumes) return operation.win();
    return segment_.slots[id.slot].word.replace_high(
        SlotWord::of(id.generation, SlotState::pending, 0, 0).bits,
        SlotWord::of(id.generation, SlotState::held, 0, 0).bits);
  }

  ALLOT_INLINE void describe(Grant& grant) const {
    const Step* step = steps_;
    for (std::size_t index = 0; step != steps_ + count_; ++index) {
      const BoundDemand& demand = call_.demands[index];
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
  const ReserveTerms& terms_;
  const KeyClaim* const key_;
  Step* const steps_;
  std::size_t count_ = 0;
  JournalWord* items_ = nullptr;
  JournalWord* versions_ = nullptr;
};

using Steps = std::array<Step, kMaxItems * kMaxDepth>;

}  // namespace

ResultCode try_reserve(JournalWriter& writer, std::span<const BoundDemand> demands, const ReserveTerms& terms,
                       Now now, Attempt& out) {
  Steps steps;
  return Reserving<false>(writer, demands, terms, now, steps.data()).run(out);
}

ResultCode try_consume(JournalWriter& writer, std::span<const BoundDemand> demands, const ReserveTerms& terms,
                       Now now, Attempt& out) {
  Steps steps;
  return Reserving<true>(writer, demands, terms, now, steps.data()).run(out);
}

}  // namespace allot::shm
