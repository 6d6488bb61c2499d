#include "shm/ops/admission.hpp"

#include <algorithm>

namespace allot::shm {
namespace {

std::uint64_t used_in_shards(const Segment& segment, const Record& record) {
  std::uint64_t used = 0;
  for (const Record& shard : segment.shards_of(record)) used += Counter{shard.counter.load()}.used();
  return used;
}

// Takes go from the root down and give-backs from the leaf up. So a child read after its parent's word, which
// the caller's CAS then finds unchanged, shows no more than that word holds for it: this never errs low.
std::uint64_t owed_to_siblings(const Segment& segment, const Record& parent, Kind kind, std::uint32_t child,
                               std::span<const BoundDemand> earlier) {
  std::uint64_t owed = 0;
  std::uint32_t index = parent.first_guaranteed_child.load();
  for (unsigned seen = 0; index < segment.records.size() && seen < kMaxGuaranteedSiblings; ++seen) {
    const Record& sibling = segment.records[index];
    const std::uint64_t guarantee = sibling.guarantee.peek();
    if (index != child)
      owed += guarantee -
              std::min(guarantee, usage_within(segment, kind, sibling) + asked_of(segment, earlier, index));
    index = sibling.next_guaranteed_sibling.load();
  }
  return owed;
}

// A share is seldom a whole number of requests. A child may overshoot it by one, except while it is ahead; so
// the odd units go round, and two large requests cannot block each other.
bool below_share(const Segment& segment, const Record& parent, const Record& child, Kind kind,
                 std::uint64_t ahead, std::uint64_t amount) {
  constexpr double kRounding = 1.000001;  // of the share, which is a float
  const double per_weight = parent.share_per_weight.peek();
  if (per_weight == 0) return true;
  const int rank = child.priority.peek() - parent.share_priority.peek();
  if (rank != 0) return rank > 0;
  const double share = static_cast<double>(child.guarantee.peek()) + per_weight * child.weight.peek();
  const std::uint64_t has = usage_within(segment, kind, child) + ahead;
  if (CallPlan{child.plan.peek()}.has(CallPlan::kAheadOfShare))
    return static_cast<double>(has + amount) <= share * kRounding;
  return static_cast<double>(has) < share;
}

ResultCode enforce_on_counter(const Segment& segment, const Applicant& applicant, unsigned depth,
                              std::uint64_t used) {
  const Item& item = applicant.item;
  const Record& record = segment.level_of(item.quota, depth);
  const Kind kind = item.shape.at(depth);
  const std::uint64_t limit = record.limit.load();
  if (item.amount > most_at_once(record)) return ResultCode::never_fits;
  if (used + item.amount > limit) return ResultCode::over_limit;

  const std::uint32_t child = child_below(segment, item, depth);
  const std::uint64_t ahead = asked_of(segment, applicant.earlier, child);
  if (child != kNone && within_guarantee(segment, segment.records[child], kind, ahead + item.amount))
    return ResultCode::ok;
  if (used + item.amount + owed_to_siblings(segment, record, kind, child, applicant.earlier) > limit)
    return ResultCode::guaranteed;
  if (applicant.called) return ResultCode::ok;
  if (record.queue_length.peek() != 0) return ResultCode::queued;
  if (child != kNone && !below_share(segment, record, segment.records[child], kind, ahead, item.amount))
    return ResultCode::over_share;
  return ResultCode::ok;
}

Admission in_mode(CallPlan plan, ResultCode code) {
  if (code != ResultCode::ok && plan.has(CallPlan::kShadow)) return {ResultCode::ok, true};
  return {code};
}

LevelRefusal bucket_obstacle(const Record& record, const Applicant& applicant, std::uint64_t ahead, Now now) {
  const RateBucket bucket{record.bucket.load()};
  const Rate rate = record.rate_of(bucket);
  const u128 debt = bucket.debt(rate.ticks_at(now.us));
  LevelRefusal level_refusal{.code = rule_on_bucket(record, applicant, debt + rate.cost(ahead), rate).code};
  if (level_refusal.code == ResultCode::ok) return level_refusal;
  const std::uint64_t burst = record.limit.load();
  level_refusal.available = LevelUsage{burst, rate.amount_owed(debt), 0}.available();
  if (level_refusal.code == ResultCode::over_limit) {
    const u128 needed = debt + rate.cost(ahead + applicant.item.amount);
    level_refusal.retry_after_us = rate.microseconds(needed - std::min(needed, rate.cost(burst)));
  }
  return level_refusal;
}

// A lent record's `limit` also falls with what other hosts use, so it says only which runs out first.
bool lacks_credit(const Record& record, std::uint64_t wanted) {
  const CallPlan plan{record.plan.peek()};
  if (!plan.has(CallPlan::kPrepaid)) return false;
  const std::uint32_t more = record.credit_past_limit().load();
  return plan.has(CallPlan::kLent) || (more != UINT32_MAX && wanted > record.limit.load() + more);
}

// A hold's deadline gives its units back, and a window's end those that were committed.
void wait_for_room(const Segment& segment, const Record& record, std::uint64_t amount, std::int64_t window_ms,
                   Now now, LevelRefusal& level_refusal) {
  constexpr std::int64_t kNever = INT64_MAX;
  constexpr std::int64_t kReapedWithinMs = 50;
  const LevelUsage standing = spread_standing(segment, record);
  std::uint64_t held_until_ms = record.held_until_ms.peek();
  for (const Record& shard : segment.shards_of(record))
    held_until_ms = std::max(held_until_ms, shard.held_until_ms.peek());
  const auto holds_last_ms = static_cast<std::int64_t>(std::min(held_until_ms, kMaxTimeMs) - now.ms);
  // Holds that stand long past the stamp have lost a race for it.
  const std::int64_t no_holds_ms = standing.reserved == 0 ? 0
                                   : holds_last_ms < -kReapedWithinMs
                                       ? kNever
                                       : std::max<std::int64_t>(holds_last_ms, 0);
  level_refusal.lacks_credit = lacks_credit(record, standing.used() + amount);
  // No window brings credit back.
  const std::int64_t no_commits_ms =
      window_ms == 0 || level_refusal.lacks_credit ? kNever : std::max<std::int64_t>(window_ms, 1);
  // What other borrowers use is on no counter here.
  const bool has_commits =
      standing.committed != 0 || (CallPlan{record.plan.peek()}.has(CallPlan::kLent) && window_ms != 0);
  std::int64_t wait_ms = std::max(no_holds_ms, has_commits ? no_commits_ms : 0);
  // How much siblings' guarantees will then take is not worked out, so that refusal waits for both.
  if (level_refusal.code == ResultCode::over_limit) {
    if (standing.committed + amount <= standing.reach) wait_ms = std::min(wait_ms, no_holds_ms);
    if (standing.reserved + amount <= standing.reach) wait_ms = std::min(wait_ms, no_commits_ms);
  }
  if (window_ms < 0 || (wait_ms == 0 && standing.reserved != 0)) {
    level_refusal.code = ResultCode::no_allowance;
    level_refusal.retry_after_us = 1000;
  } else if (wait_ms != kNever && wait_ms != 0) {
    level_refusal.retry_after_us = wait_ms * 1000;
  }
}

// Others may have given back since the lender last spoke, so an old figure refuses nothing.
void allow_for_lender(const Record& record, Kind kind, std::uint64_t wanted, Now now,
                      LevelRefusal& level_refusal) {
  constexpr std::uint32_t kLongestSureMs = 1000;           // tells a time to come from one long past
  constexpr std::uint64_t kOthersHoldsLastUs = 1'000'000;  // a guess, since no deadline is reported
  if (record.sure_until_ms().load() - static_cast<std::uint32_t>(now.ms) - 1 >= kLongestSureMs) {
    level_refusal.code =
        CallPlan{record.plan.load()}.has(CallPlan::kCutOff) ? ResultCode::cut_off : ResultCode::no_allowance;
    level_refusal.retry_after_us.reset();
  } else if (const Rate rate = record.rate_of({record.bucket.load()}); rate.bits != 0) {
    level_refusal.retry_after_us =
        rate.microseconds(rate.cost(wanted - std::min(wanted, record.limit.load())));
  } else if (kind == Kind::concurrency && wanted <= record.pool_limit().load()) {
    level_refusal.retry_after_us =
        std::min(level_refusal.retry_after_us.value_or(UINT64_MAX), kOthersHoldsLastUs);
  }
}

}  // namespace

std::uint64_t asked_of(const Segment& segment, std::span<const BoundDemand> demands, std::uint32_t record) {
  std::uint64_t asked = 0;
  for (const BoundDemand& demand : demands) {
    const Shape shape = demand.plan.shape();
    for (unsigned depth = 0; depth < shape.length(); ++depth) {
      if (shape.at(depth) != Kind::none && segment.index_at(demand.quota, depth) == record)
        asked += demand.amount;
    }
  }
  return asked;
}

LevelUsage spread_standing(const Segment& segment, const Record& record) {
  const Counter own{record.counter.load()};
  LevelUsage standing{most_at_once(record), own.committed(), own.reserved(), record.limit.load()};
  for (const Record& shard : segment.shards_of(record)) {
    const Counter counter{shard.counter.load()};
    standing.committed += counter.committed();
    standing.reserved += counter.reserved();
  }
  return standing;
}

Tightest tightest_along(const Segment& segment, const Item& item, Now now) {
  Tightest least{.remaining = UINT64_MAX};
  for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
    const Kind kind = item.shape.at(depth);
    if (kind == Kind::none) continue;
    const Record& record = segment.level_of(item.quota, depth);
    const LevelUsage standing = standing_of(segment, record, kind, now);
    if (standing.available() > least.remaining) continue;
    least = {standing.limit, standing.available(),
             kind == Kind::rate ? full_again_ms(segment, record, {record.bucket.load()}, now)
                                : window_end_ms(record)};
  }
  return least;
}

std::uint64_t usage_within(const Segment& segment, Kind parent, const Record& child) {
  const LevelUsage standing = standing_of(segment, child, Kind::capacity, {});
  return standing.reserved + (parent == Kind::concurrency ? 0 : standing.committed);
}

bool within_guarantee(const Segment& segment, const Record& child, Kind parent, std::uint64_t amount) {
  const std::uint64_t guarantee = child.guarantee.peek();
  return guarantee != 0 && usage_within(segment, parent, child) + amount <= guarantee;
}

void choose_shard(const Segment& segment, std::span<BoundDemand> demands, unsigned processor) {
  std::uint64_t total = 0;
  for (const BoundDemand& demand : demands) total += demand.amount;
  bool has_shards = false;
  bool has_room = true;
  for (const BoundDemand& demand : demands) {
    if (!demand.plan.has(CallPlan::kSharded)) continue;
    has_shards = true;
    const Item item{demand.quota, demand.plan.shape(), 0, shard_for(processor)};
    for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
      const Record& counted = segment.counted_at(item, depth);
      if (is_counted(item.shape.at(depth)) && &counted != &segment.level_of(item.quota, depth))
        has_room &= Counter{counted.counter.load()}.used() + total < counted.effective_limit.load();
    }
  }
  for (BoundDemand& demand : demands) demand.shard = has_shards && has_room ? shard_for(processor) : 0;
}

std::uint32_t child_below(const Segment& segment, const Item& item, unsigned depth) {
  for (unsigned below = depth + 1; below < item.shape.length(); ++below) {
    if (item.shape.at(below) != Kind::none) return segment.index_at(item.quota, below);
  }
  return kNone;
}

Admission rule_on_counter(const Segment& segment, const Applicant& applicant, unsigned depth,
                          std::uint64_t used) {
  const Record& record = segment.level_of(applicant.item.quota, depth);
  const CallPlan plan{record.plan.load()};
  if (plan.has(CallPlan::kElsewhere)) return {ResultCode::elsewhere};
  if (plan.has(CallPlan::kSuspended)) return {ResultCode::suspended};
  const Admission admission =
      in_mode(plan, enforce_on_counter(segment, applicant, depth, used + used_in_shards(segment, record)));
  if (admission.code != ResultCode::ok) return admission;
  const std::uint64_t after = used + applicant.item.amount;
  if (after > kMaxAmount) return {ResultCode::over_limit};
  if (plan.has(CallPlan::kCapped) && after > record.ceiling.load())
    return {plan.has(CallPlan::kCutOff) ? ResultCode::cut_off : ResultCode::no_allowance};
  return admission;
}

bool leaves_siblings_their_guarantees(const Segment& segment, const Item& item, unsigned depth,
                                      std::uint64_t used) {
  const std::uint32_t child = segment.index_at(item.quota, depth);
  const std::uint64_t guarantee = segment.records[child].guarantee.peek();
  if (guarantee == 0 || !in_place(Safeguard::guarantee_recheck)) return true;
  if (used + used_in_shards(segment, segment.records[child]) + item.amount <= guarantee) return true;
  while (depth > 0 && item.shape.at(depth - 1) == Kind::none) --depth;
  if (depth == 0 || !is_counted(item.shape.at(depth - 1))) return true;
  const Record& parent = segment.level_of(item.quota, depth - 1);
  if (CallPlan{parent.plan.load()}.has(CallPlan::kShadow)) return true;
  // It goes round again only if another operation has moved the parent.
  for (;;) {
    const Counter counter{parent.counter.load()};
    const std::uint64_t owed = owed_to_siblings(segment, parent, item.shape.at(depth - 1), child, {});
    if (owed == 0) return true;
    if (counter.used() + used_in_shards(segment, parent) + owed > parent.limit.load()) return false;
    if (parent.counter.load() == counter.bits) return true;
  }
}

Admission rule_on_bucket(const Record& record, const Applicant& applicant, u128 debt, Rate rate) {
  const CallPlan plan{record.plan.load()};
  const std::uint64_t burst = record.limit.load();
  if (plan.has(CallPlan::kElsewhere)) return {ResultCode::elsewhere};
  if (plan.has(CallPlan::kSuspended)) return {ResultCode::suspended};
  if (applicant.item.amount > burst) return in_mode(plan, ResultCode::never_fits);
  if (debt + rate.cost(applicant.item.amount) > rate.cost(burst))
    return in_mode(plan, ResultCode::over_limit);
  if (!applicant.called && record.queue_length.peek() != 0) return in_mode(plan, ResultCode::queued);
  return {ResultCode::ok};
}

LevelUsage bucket_standing(const Record& record, Now now) {
  const RateBucket bucket{record.bucket.load()};
  const Rate rate = record.rate_of(bucket);
  return {record.limit.load(), rate.amount_owed(bucket.debt(rate.ticks_at(now.us))), 0};
}

LevelRefusal obstacle_at(const Segment& segment, const Applicant& applicant, unsigned depth,
                         std::uint64_t ahead, Now now) {
  const Item& item = applicant.item;
  const std::uint32_t index = segment.index_at(item.quota, depth);
  const Record& record = segment.records[index];
  LevelRefusal level_refusal;
  if (item.shape.at(depth) == Kind::rate) {
    level_refusal = bucket_obstacle(record, applicant, ahead, now);
  } else if (const Record& shard = segment.counted_at(item, depth); &shard != &record) {
    if (Counter{shard.counter.load()}.used() + ahead + item.amount >= shard.effective_limit.load())
      level_refusal.code = ResultCode::retry;
  } else {
    const std::int64_t window_ms = until_next_window_ms(segment, record, now);
    const Counter counter{record.counter.load()};
    if (counter.used() + ahead + item.amount < record.effective_limit.load()) return level_refusal;
    level_refusal.code = rule_on_counter(segment, applicant, depth, counter.used() + ahead).code;
    level_refusal.available = standing_of(segment, record, Kind::capacity, now).available();
    if (level_refusal.code == ResultCode::over_limit || level_refusal.code == ResultCode::guaranteed) {
      wait_for_room(segment, record, ahead + item.amount, window_ms, now, level_refusal);
      if (level_refusal.code != ResultCode::no_allowance &&
          CallPlan{record.plan.load()}.has(CallPlan::kLent)) {
        allow_for_lender(record, item.shape.at(depth), counter.used() + ahead + item.amount, now,
                         level_refusal);
      }
    }
  }
  level_refusal.depth = static_cast<std::uint8_t>(depth);
  level_refusal.record = index;
  return level_refusal;
}

LevelRefusal find_refusal(const Segment& segment, std::span<const BoundDemand> demands, bool called,
                          Now now) {
  LevelRefusal first;
  for (std::size_t index = 0; index < demands.size(); ++index) {
    const Item item = demands[index].item();
    for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
      if (item.shape.at(depth) == Kind::none) continue;
      const std::uint64_t ahead =
          index == 0 ? 0 : asked_of(segment, demands.first(index), segment.index_at(item.quota, depth));
      LevelRefusal found = obstacle_at(segment, {item, called, demands.first(index)}, depth, ahead, now);
      if (found.code == ResultCode::ok) continue;
      found.demand = static_cast<std::uint8_t>(index);
      if (found.code == ResultCode::over_limit &&
          ahead + item.amount > most_at_once(segment.records[found.record])) {
        found.code = ResultCode::never_fits;
        found.retry_after_us.reset();
      }
      if (found.code == ResultCode::never_fits || found.code == ResultCode::elsewhere ||
          found.code == ResultCode::retry)
        return found;
      // An allowance comes by itself, so any other refusal is the truer answer.
      if (first.code == ResultCode::ok || first.code == ResultCode::no_allowance) {
        first = found;
      } else if (found.code != ResultCode::no_allowance && first.retry_after_us) {
        first.retry_after_us =
            found.retry_after_us ? std::max(first.retry_after_us, found.retry_after_us) : std::nullopt;
      }
    }
  }
  return first;
}

}  // namespace allot::shm
