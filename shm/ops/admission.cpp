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
                               std::span<const Demand> earlier) {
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
  if (Route{child.route.peek()}.has(Route::kAheadOfShare))
    return static_cast<double>(has + amount) <= share * kRounding;
  return static_cast<double>(has) < share;
}

Verdict enforce_on_counter(const Segment& segment, const Applicant& applicant, unsigned depth,
                           std::uint64_t used) {
  const Item& item = applicant.item;
  const Record& record = segment.level_of(item.quota, depth);
  const Kind kind = item.shape.at(depth);
  const std::uint64_t limit = record.limit.load();
  if (item.amount > most_at_once(record)) return Verdict::never_fits;
  if (used + item.amount > limit) return Verdict::over_limit;

  const std::uint32_t child = child_below(segment, item, depth);
  const std::uint64_t ahead = asked_of(segment, applicant.earlier, child);
  if (child != kNone && within_guarantee(segment, segment.records[child], kind, ahead + item.amount))
    return Verdict::ok;
  if (used + item.amount + owed_to_siblings(segment, record, kind, child, applicant.earlier) > limit)
    return Verdict::guaranteed;
  if (applicant.called) return Verdict::ok;
  if (record.queue_length.peek() != 0) return Verdict::queued;
  if (child != kNone && !below_share(segment, record, segment.records[child], kind, ahead, item.amount))
    return Verdict::over_share;
  return Verdict::ok;
}

Ruling in_mode(Route route, Verdict verdict) {
  if (verdict != Verdict::ok && route.has(Route::kShadow)) return {Verdict::ok, true};
  return {verdict};
}

Obstacle bucket_obstacle(const Record& record, const Applicant& applicant, std::uint64_t ahead, Now now) {
  const RateBucket bucket{record.bucket.load()};
  const Rate rate = record.rate_of(bucket);
  const u128 debt = bucket.debt(rate.ticks_at(now.us));
  Obstacle obstacle{.verdict = rule_on_bucket(record, applicant, debt + rate.cost(ahead), rate).verdict};
  if (obstacle.verdict == Verdict::ok) return obstacle;
  const std::uint64_t burst = record.limit.load();
  obstacle.available = Standing{burst, rate.amount_owed(debt), 0}.available();
  if (obstacle.verdict == Verdict::over_limit) {
    const u128 needed = debt + rate.cost(ahead + applicant.item.amount);
    obstacle.retry_after_us = rate.microseconds(needed - std::min(needed, rate.cost(burst)));
  }
  return obstacle;
}

// A hold's deadline gives its units back, and a window's end those that were committed.
void wait_for_room(const Segment& segment, const Record& record, std::uint64_t amount, std::int64_t window_ms,
                   Now now, Obstacle& obstacle) {
  constexpr std::int64_t kNever = INT64_MAX;
  constexpr std::int64_t kReapedWithinMs = 50;
  const Standing standing = spread_standing(segment, record);
  std::uint64_t held_until_ms = record.held_until_ms.peek();
  for (const Record& shard : segment.shards_of(record))
    held_until_ms = std::max(held_until_ms, shard.held_until_ms.peek());
  const auto holds_last_ms = static_cast<std::int64_t>(std::min(held_until_ms, kMaxTimeMs) - now.ms);
  // Holds that stand long past the stamp have lost a race for it.
  const std::int64_t no_holds_ms = standing.reserved == 0 ? 0
                                   : holds_last_ms < -kReapedWithinMs
                                       ? kNever
                                       : std::max<std::int64_t>(holds_last_ms, 0);
  const std::int64_t no_commits_ms = window_ms == 0 ? kNever : std::max<std::int64_t>(window_ms, 1);
  std::int64_t wait_ms = std::max(no_holds_ms, standing.committed == 0 ? 0 : no_commits_ms);
  // How much siblings' guarantees will then take is not worked out, so that refusal waits for both.
  if (obstacle.verdict == Verdict::over_limit) {
    if (standing.committed + amount <= standing.reach) wait_ms = std::min(wait_ms, no_holds_ms);
    if (standing.reserved + amount <= standing.reach) wait_ms = std::min(wait_ms, no_commits_ms);
  }
  if (window_ms < 0 || (wait_ms == 0 && standing.reserved != 0)) {
    obstacle.verdict = Verdict::no_headroom;
    obstacle.retry_after_us = 1000;
  } else if (wait_ms != kNever && wait_ms != 0) {
    obstacle.retry_after_us = wait_ms * 1000;
  }
}

// Others may have given back since the lender last spoke, so an old figure refuses nothing.
void allow_for_lender(const Record& record, std::uint64_t wanted, Now now, Obstacle& obstacle) {
  constexpr std::uint32_t kLongestSureMs = 1000;  // tells a time to come from one long past
  if (record.sure_until_ms().load() - static_cast<std::uint32_t>(now.ms) - 1 >= kLongestSureMs) {
    obstacle.verdict =
        Route{record.route.load()}.has(Route::kCutOff) ? Verdict::cut_off : Verdict::no_headroom;
    obstacle.retry_after_us.reset();
  } else if (const Rate rate = record.rate_of({record.bucket.load()}); rate.bits != 0) {
    obstacle.retry_after_us = rate.microseconds(rate.cost(wanted - std::min(wanted, record.limit.load())));
  }
}

}  // namespace

std::uint64_t asked_of(const Segment& segment, std::span<const Demand> demands, std::uint32_t record) {
  std::uint64_t asked = 0;
  for (const Demand& demand : demands) {
    const Shape shape = demand.route.shape();
    for (unsigned depth = 0; depth < shape.length(); ++depth) {
      if (shape.at(depth) != Kind::none && segment.index_at(demand.quota, depth) == record)
        asked += demand.amount;
    }
  }
  return asked;
}

Standing spread_standing(const Segment& segment, const Record& record) {
  const Counter own{record.counter.load()};
  Standing standing{most_at_once(record), own.committed(), own.reserved(), record.limit.load()};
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
    const Standing standing = standing_of(segment, record, kind, now);
    if (standing.available() > least.remaining) continue;
    least = {standing.limit, standing.available(),
             kind == Kind::rate ? full_again_ms(segment, record, {record.bucket.load()}, now)
                                : window_end_ms(record)};
  }
  return least;
}

std::uint64_t usage_within(const Segment& segment, Kind parent, const Record& child) {
  const Standing standing = standing_of(segment, child, Kind::capacity, {});
  return standing.reserved + (parent == Kind::concurrency ? 0 : standing.committed);
}

bool within_guarantee(const Segment& segment, const Record& child, Kind parent, std::uint64_t amount) {
  const std::uint64_t guarantee = child.guarantee.peek();
  return guarantee != 0 && usage_within(segment, parent, child) + amount <= guarantee;
}

void choose_shard(const Segment& segment, std::span<Demand> demands, unsigned processor) {
  std::uint64_t total = 0;
  for (const Demand& demand : demands) total += demand.amount;
  bool has_shards = false;
  bool has_room = true;
  for (const Demand& demand : demands) {
    if (!demand.route.has(Route::kSharded)) continue;
    has_shards = true;
    const Item item{demand.quota, demand.route.shape(), 0, shard_for(processor)};
    for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
      const Record& counted = segment.counted_at(item, depth);
      if (is_counted(item.shape.at(depth)) && &counted != &segment.level_of(item.quota, depth))
        has_room &= Counter{counted.counter.load()}.used() + total < counted.gate.load();
    }
  }
  for (Demand& demand : demands) demand.shard = has_shards && has_room ? shard_for(processor) : 0;
}

std::uint32_t child_below(const Segment& segment, const Item& item, unsigned depth) {
  for (unsigned below = depth + 1; below < item.shape.length(); ++below) {
    if (item.shape.at(below) != Kind::none) return segment.index_at(item.quota, below);
  }
  return kNone;
}

Ruling rule_on_counter(const Segment& segment, const Applicant& applicant, unsigned depth,
                       std::uint64_t used) {
  const Record& record = segment.level_of(applicant.item.quota, depth);
  const Route route{record.route.load()};
  if (route.has(Route::kElsewhere)) return {Verdict::elsewhere};
  if (route.has(Route::kSuspended)) return {Verdict::suspended};
  const Ruling ruling =
      in_mode(route, enforce_on_counter(segment, applicant, depth, used + used_in_shards(segment, record)));
  if (ruling.verdict != Verdict::ok) return ruling;
  const std::uint64_t after = used + applicant.item.amount;
  if (after > kMaxAmount) return {Verdict::over_limit};
  if (route.has(Route::kCapped) && after > record.ceiling.load())
    return {route.has(Route::kCutOff) ? Verdict::cut_off : Verdict::no_headroom};
  return ruling;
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
  if (Route{parent.route.load()}.has(Route::kShadow)) return true;
  // It goes round again only if another operation has moved the parent.
  for (;;) {
    const Counter counter{parent.counter.load()};
    const std::uint64_t owed = owed_to_siblings(segment, parent, item.shape.at(depth - 1), child, {});
    if (owed == 0) return true;
    if (counter.used() + used_in_shards(segment, parent) + owed > parent.limit.load()) return false;
    if (parent.counter.load() == counter.bits) return true;
  }
}

Ruling rule_on_bucket(const Record& record, const Applicant& applicant, u128 debt, Rate rate) {
  const Route route{record.route.load()};
  const std::uint64_t burst = record.limit.load();
  if (route.has(Route::kElsewhere)) return {Verdict::elsewhere};
  if (route.has(Route::kSuspended)) return {Verdict::suspended};
  if (applicant.item.amount > burst) return in_mode(route, Verdict::never_fits);
  if (debt + rate.cost(applicant.item.amount) > rate.cost(burst)) return in_mode(route, Verdict::over_limit);
  if (!applicant.called && record.queue_length.peek() != 0) return in_mode(route, Verdict::queued);
  return {Verdict::ok};
}

Standing bucket_standing(const Record& record, Now now) {
  const RateBucket bucket{record.bucket.load()};
  const Rate rate = record.rate_of(bucket);
  return {record.limit.load(), rate.amount_owed(bucket.debt(rate.ticks_at(now.us))), 0};
}

Obstacle obstacle_at(const Segment& segment, const Applicant& applicant, unsigned depth, std::uint64_t ahead,
                     Now now) {
  const Item& item = applicant.item;
  const std::uint32_t index = segment.index_at(item.quota, depth);
  const Record& record = segment.records[index];
  Obstacle obstacle;
  if (item.shape.at(depth) == Kind::rate) {
    obstacle = bucket_obstacle(record, applicant, ahead, now);
  } else if (const Record& shard = segment.counted_at(item, depth); &shard != &record) {
    if (Counter{shard.counter.load()}.used() + ahead + item.amount >= shard.gate.load())
      obstacle.verdict = Verdict::retry;
  } else {
    const std::int64_t window_ms = until_next_window_ms(segment, record, now);
    const Counter counter{record.counter.load()};
    if (counter.used() + ahead + item.amount < record.gate.load()) return obstacle;
    obstacle.verdict = rule_on_counter(segment, applicant, depth, counter.used() + ahead).verdict;
    obstacle.available = standing_of(segment, record, Kind::capacity, now).available();
    if (obstacle.verdict == Verdict::over_limit || obstacle.verdict == Verdict::guaranteed) {
      wait_for_room(segment, record, ahead + item.amount, window_ms, now, obstacle);
      if (obstacle.verdict != Verdict::no_headroom && Route{record.route.load()}.has(Route::kLent)) {
        allow_for_lender(record, counter.used() + ahead + item.amount, now, obstacle);
      }
    }
  }
  obstacle.depth = static_cast<std::uint8_t>(depth);
  obstacle.record = index;
  return obstacle;
}

Obstacle find_obstacle(const Segment& segment, std::span<const Demand> demands, bool called, Now now) {
  Obstacle first;
  for (std::size_t index = 0; index < demands.size(); ++index) {
    const Item item = demands[index].item();
    for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
      if (item.shape.at(depth) == Kind::none) continue;
      const std::uint64_t ahead =
          index == 0 ? 0 : asked_of(segment, demands.first(index), segment.index_at(item.quota, depth));
      Obstacle found = obstacle_at(segment, {item, called, demands.first(index)}, depth, ahead, now);
      if (found.verdict == Verdict::ok) continue;
      found.demand = static_cast<std::uint8_t>(index);
      if (found.verdict == Verdict::over_limit &&
          ahead + item.amount > most_at_once(segment.records[found.record])) {
        found.verdict = Verdict::never_fits;
        found.retry_after_us.reset();
      }
      if (found.verdict == Verdict::never_fits || found.verdict == Verdict::elsewhere ||
          found.verdict == Verdict::retry)
        return found;
      // Headroom comes by itself, so any other refusal is the truer answer.
      if (first.verdict == Verdict::ok || first.verdict == Verdict::no_headroom) {
        first = found;
      } else if (found.verdict != Verdict::no_headroom && first.retry_after_us) {
        first.retry_after_us =
            found.retry_after_us ? std::max(first.retry_after_us, found.retry_after_us) : std::nullopt;
      }
    }
  }
  return first;
}

}  // namespace allot::shm
