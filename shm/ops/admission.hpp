// Whether one level lets an amount through. The same rules serve the precheck of a reserve, its steps, the
// daemon's queue and `explain`.
#pragma once

#include <optional>
#include <span>

#include "shm/layout/segment.hpp"
#include "shm/layout/verdict.hpp"

namespace allot::shm {

inline constexpr unsigned kMaxGuaranteedSiblings = 1024;

// One quota of a reserve, with the plan that its handle was checked against.
struct BoundDemand {
  std::uint32_t quota;
  CallPlan plan;
  std::uint64_t amount;
  std::uint8_t shard;

  [[nodiscard]] ALLOT_INLINE Item item() const { return {quota, plan.shape(), amount, shard}; }
};

struct Admission {
  ResultCode code;
  bool shadowed = false;  // granted only because the level is in shadow mode
};

struct Applicant {
  Item item;
  bool called;  // the daemon has given it its turn, so queues and shares are settled
  std::span<const BoundDemand> earlier =
      {};  // in a precheck: the same reserve's demands that will be taken first
};

// The full rules, for a counter whose effective limit is shut and for a bucket.
Admission rule_on_counter(const Segment& segment, const Applicant& applicant, unsigned depth,
                          std::uint64_t used);
Admission rule_on_bucket(const Record& record, const Applicant& applicant, u128 debt, Rate rate);

// For a step, once the levels above have been taken. A parent lets a child through on its guarantee by what
// the child's counter shows, and that lags behind reserves on their way down. So whoever takes a child past
// its guarantee checks that the parent, with all of those in it, still has room for the siblings'.
bool leaves_siblings_their_guarantees(const Segment& segment, const Item& item, unsigned depth,
                                      std::uint64_t used);

// A level as it stands now.
struct LevelUsage {
  std::uint64_t limit;
  std::uint64_t committed;  // of a bucket: what has yet to refill
  std::uint64_t reserved;
  std::uint64_t reach = limit;  // differs where others have some of the limit

  [[nodiscard]] std::uint64_t used() const { return committed + reserved; }
  [[nodiscard]] std::uint64_t available() const { return reach - std::min(reach, used()); }
};
LevelUsage bucket_standing(const Record& record, Now now);
// Of a counter that is lent or prepaid, or may have shards.
LevelUsage spread_standing(const Segment& segment, const Record& record);

ALLOT_INLINE LevelUsage standing_of(const Segment& segment, const Record& record, Kind kind, Now now) {
  if (kind == Kind::rate) return bucket_standing(record, now);
  if (CallPlan{record.plan.peek()}.has(CallPlan::kLent | CallPlan::kPrepaid | CallPlan::kSharded))
      [[unlikely]] {
    return spread_standing(segment, record);
  }
  const Counter counter{record.counter.load()};
  return {record.limit.load(), counter.committed(), counter.reserved()};
}

// A lent or prepaid quota's own `limit` is only where the pool, or the credit, runs out.
ALLOT_INLINE std::uint64_t most_at_once(const Record& record) {
  if (CallPlan{record.plan.peek()}.has(CallPlan::kLent | CallPlan::kPrepaid)) [[unlikely]] {
    return record.pool_limit().load();
  }
  return record.limit.load();
}

// Both are wall times. A lent rate has a window only to keep its counter small, so it shows none.
ALLOT_INLINE std::int64_t window_end_ms(const Record& record) {
  if (CallPlan{record.plan.peek()}.has(CallPlan::kLent) && record.rate_of({record.bucket.load()}).bits != 0)
      [[unlikely]] {
    return 0;
  }
  return record.window_end_ms.peek();
}
ALLOT_INLINE std::int64_t wall_ms_after(const Segment& segment, Now now, std::uint64_t wait_us) {
  return static_cast<std::int64_t>((now.us + wait_us + 999) / 1000) +
         segment.header->wall_less_steady_ms.peek();
}
inline std::int64_t full_again_ms(const Segment& segment, const Record& record, RateBucket bucket, Now now) {
  const Rate rate = record.rate_of(bucket);
  return wall_ms_after(segment, now, rate.microseconds(bucket.debt(rate.ticks_at(now.us))));
}

// The level of a path that has the least left; of two such, the lower.
struct Tightest {
  std::uint64_t limit;
  std::uint64_t remaining;
  std::int64_t resets_at_ms;  // wall time; zero if it never does
};
Tightest tightest_along(const Segment& segment, const Item& item, Now now);

inline std::uint64_t available_along(const Segment& segment, const Item& item, Now now) {
  return tightest_along(segment, item, now).remaining;
}

// How much the demands take at one level: the amount for which to ask when that has too little allowance.
std::uint64_t asked_of(const Segment& segment, std::span<const BoundDemand> demands, std::uint32_t record);

// What `child` has of a parent of this kind.
std::uint64_t usage_within(const Segment& segment, Kind parent, const Record& child);
bool within_guarantee(const Segment& segment, const Record& child, Kind parent, std::uint64_t amount);
// The level below `depth` that has a quota, as a record's index, or kNone.
std::uint32_t child_below(const Segment& segment, const Item& item, unsigned depth);

// Has the demands use this processor's shards if each of those has room for them all, and else the quotas'
// own counters.
void choose_shard(const Segment& segment, std::span<BoundDemand> demands, unsigned processor);
ALLOT_INLINE std::uint8_t shard_for(unsigned processor) {
  return static_cast<std::uint8_t>(1 + processor % 128);
}

// Zero without a window, and -1 once it has ended and the daemon has yet to turn it. Asked before the counter
// is read, because the daemon empties that and then shows the new window.
ALLOT_INLINE std::int64_t until_next_window_ms(const Segment& segment, const Record& record, Now now) {
  const std::int64_t end_ms = record.window_end_ms.load();
  if (end_ms == 0) return 0;
  const std::int64_t wall_ms = static_cast<std::int64_t>(now.ms) + segment.header->wall_less_steady_ms.peek();
  return end_ms > wall_ms ? end_ms - wall_ms : -1;
}

struct LevelRefusal {
  ResultCode code = ResultCode::ok;
  std::uint8_t demand = 0;
  std::uint8_t depth = 0;
  bool lacks_credit = false;
  std::uint32_t record = kNone;
  std::uint64_t available = 0;
  // Until the same request would fit if nobody did anything more. Empty if it would not, or that is not
  // known.
  std::optional<std::uint64_t> retry_after_us;
};

// Rules on one level, with `ahead` units counted as taken already. It writes nothing.
LevelRefusal obstacle_at(const Segment& segment, const Applicant& applicant, unsigned depth,
                         std::uint64_t ahead, Now now);
// The first level that refuses, unless a later one never could grant; with the wait for them all.
LevelRefusal find_refusal(const Segment& segment, std::span<const BoundDemand> demands, bool called, Now now);

}  // namespace allot::shm
