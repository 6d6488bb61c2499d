// A quota's record.
//
// Anyone changes `counter` and `bucket`, by CAS, and stamps the times that say so. The daemon writes
// the rest.
//
// 1. `plan` and `path` are the name's plan: the kind and the record of each step that a call takes. Every
//    prefix of a name has a record, with or without a limit, so `path` holds while the record lives.
// 2. `used + amount < gate` implies that every rule of this level allows the amount. Otherwise the full
//    rules decide (admission.hpp), so a plain quota pays for none of them.
// 3. The daemon makes a rule stricter by storing it and then fencing the word.
// 4. A sharded quota has further records, of which only the first line, `limit` and `queue_length` are
//    used. Its usage is the sum of them all, and each one's effective limit is its allowance.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "shm/layout/counter.hpp"
#include "shm/layout/digest.hpp"
#include "shm/layout/rate_bucket.hpp"

namespace allot::shm {

inline constexpr unsigned kMaxDepth = 8;
inline constexpr unsigned kMaxItems = 8;
static_assert(kMaxItems <= kMostPreparedSteps);
inline constexpr std::uint32_t kNone = 0xffff'ffff;

enum class Kind : std::uint8_t { none, capacity, concurrency, rate };

constexpr bool is_counted(Kind kind) { return kind == Kind::capacity || kind == Kind::concurrency; }

// The kind of each level of a path, two bits a level from the root. A hold keeps the shape that it was
// granted under, so a reload never changes which counters it must give back to.
struct Shape {
  std::uint16_t bits;

  [[nodiscard]] ALLOT_INLINE Kind at(unsigned depth) const {
    return static_cast<Kind>(bits >> (2 * depth) & 3);
  }
  // The levels down to the last one that has a quota.
  [[nodiscard]] ALLOT_INLINE unsigned length() const { return (std::bit_width(unsigned{bits}) + 1) / 2; }
  [[nodiscard]] ALLOT_INLINE unsigned rates() const { return unsigned{bits} & unsigned{bits} >> 1 & 0x5555; }
  [[nodiscard]] ALLOT_INLINE bool has_rate() const { return rates() != 0; }
  [[nodiscard]] ALLOT_INLINE bool has_counter() const { return ((bits ^ bits >> 1) & 0x5555) != 0; }
  // The levels that have a quota: one step each.
  [[nodiscard]] ALLOT_INLINE unsigned steps() const { return std::popcount((bits | bits >> 1) & 0x5555U); }
  [[nodiscard]] unsigned steps_above(unsigned depth) const {
    return Shape{static_cast<std::uint16_t>(bits & ((1U << 2 * depth) - 1))}.steps();
  }
  [[nodiscard]] Shape with(unsigned depth, Kind kind) const {
    return {static_cast<std::uint16_t>(bits | static_cast<unsigned>(kind) << (2 * depth))};
  }
};

// All that a client needs to trust a handle, in one load.
struct CallPlan {
  static constexpr std::uint64_t kChargeOverrun = 1 << 16;
  static constexpr std::uint64_t kShadow = 1 << 17;
  static constexpr std::uint64_t kSuspended = 1 << 18;
  static constexpr std::uint64_t kShared = 1 << 19;        // its children compete by weight and priority
  static constexpr std::uint64_t kCapped = 1 << 20;        // grants stay within `ceiling`
  static constexpr std::uint64_t kAheadOfShare = 1 << 21;  // it has had more than its share over time
  static constexpr std::uint64_t kLent = 1 << 22;       // `limit` is where a pool that others share runs out
  static constexpr std::uint64_t kCutOff = 1 << 23;     // its lender does not answer
  static constexpr std::uint64_t kElsewhere = 1 << 24;  // another host serves it; `ceiling` says which
  static constexpr std::uint64_t kSharded = 1 << 25;    // it has shards, or a level above it has
  static constexpr std::uint64_t kPassedThrough = 1 << 26;  // a pool that only the names below it may spend
  static constexpr std::uint64_t kPrice = 1 << 27;          // no quota: see price.hpp
  static constexpr std::uint64_t kBudget = 1 << 28;         // a tenant's, so it takes priced usage
  static constexpr std::uint64_t kOwnPrices = 1 << 29;      // its calls need price records of their own
  static constexpr std::uint64_t kPrepaid = 1 << 30;        // if it is lent, only while credit runs out first
  static constexpr std::uint64_t kInactive = 1U << 31;      // it is suspended because its tenant is
  std::uint64_t bits;

  [[nodiscard]] ALLOT_INLINE Shape shape() const { return {static_cast<std::uint16_t>(bits)}; }
  // A closed plan has no shape or serial. It still says whether the holds that stand may overrun.
  [[nodiscard]] ALLOT_INLINE bool is_open() const { return (bits & (0xffff | kPrice)) != 0; }
  // Tells this record's present name from those that it had before.
  [[nodiscard]] ALLOT_INLINE std::uint32_t serial() const { return static_cast<std::uint32_t>(bits >> 32); }
  [[nodiscard]] ALLOT_INLINE bool has(std::uint64_t flag) const { return (bits & flag) != 0; }
  // Whether it is a prepaid tenant's metered quota, or the price of one.
  [[nodiscard]] ALLOT_INLINE bool needs_credit() const { return has(kOwnPrices) && !has(kBudget); }
};

struct alignas(64) Record {
  // The line that a step takes for itself.
  WideWord counter;
  WideWord bucket;
  Shared<std::uint64_t> effective_limit;
  Shared<std::uint64_t> updated_ms;     // stamped by anyone
  Shared<std::uint64_t> held_until_ms;  // the latest deadline of its holds; stamped by anyone, so a hint
  Shared<std::uint32_t> last_full_ms;   // stamped by whoever finds the bucket full; see also `sure_until_ms`
  Shared<std::uint16_t> queue_length;
  Shared<std::int16_t> share_priority;  // the priority at which the shares run out

  // The line that every core keeps a copy of. It ends after the path's fourth level.
  Shared<std::uint64_t> plan;
  Shared<std::uint64_t> limit;
  Shared<std::uint64_t> version_base;  // within 2^31 of the widened version
  Shared<std::int64_t> window_end_ms;  // wall time; zero without a window
  std::array<Shared<std::uint64_t>, 2> rates;
  std::array<Shared<std::uint32_t>, kMaxDepth> path;

  SharedDigest name;
  Shared<std::uint64_t> ceiling;
  Shared<std::uint64_t> guarantee;
  Shared<std::uint32_t> first_guaranteed_child;
  Shared<std::uint32_t> next_guaranteed_sibling;
  Shared<float> share_per_weight;  // nonzero while the children compete
  Shared<std::uint16_t> weight;
  Shared<std::int16_t> priority;

  ALLOT_INLINE void cover_deadline(std::uint64_t deadline_ms) {
    held_until_ms.put(std::max(held_until_ms.peek(), deadline_ms));
  }
  [[nodiscard]] ALLOT_INLINE Rate rate_of(RateBucket word) const { return {rates[word.rate_index()].load()}; }

  // A lent or prepaid quota has no bucket to keep, so two of the bucket's words say this instead: its whole
  // limit, and until when `limit` is fresh enough to refuse by.
  [[nodiscard]] const Shared<std::uint64_t>& pool_limit() const { return rates[spare_rate()]; }
  Shared<std::uint64_t>& pool_limit() { return rates[spare_rate()]; }
  [[nodiscard]] const Shared<std::uint32_t>& sure_until_ms() const { return last_full_ms; }
  Shared<std::uint32_t>& sure_until_ms() { return last_full_ms; }
  // A prepaid quota that is not lent has this in place of the second. It saturates.
  [[nodiscard]] const Shared<std::uint32_t>& credit_past_limit() const { return last_full_ms; }
  Shared<std::uint32_t>& credit_past_limit() { return last_full_ms; }
  [[nodiscard]] unsigned spare_rate() const { return 1 - RateBucket{bucket.load()}.rate_index(); }

  // The two words' versions are summed, so that the result grows across a change of kind.
  [[nodiscard]] ALLOT_INLINE std::uint64_t widen(std::uint32_t version, const WideWord& other_word) const {
    const std::uint64_t base = version_base.peek();
    const std::uint32_t sum = version + static_cast<std::uint32_t>(other_word.high() >> 32);
    return base + static_cast<std::int32_t>(sum - static_cast<std::uint32_t>(base));
  }
  [[nodiscard]] std::uint64_t version() const { return widen(version_of(counter.load()), bucket); }
};
static_assert(sizeof(Record) == 192);

// A record's place in the index of names, whose buckets are as many as the records. Each link is a record's
// index plus one.
struct NameLinks {
  Shared<std::uint32_t> first_in_bucket;
  Shared<std::uint32_t> next;
};

// One quota of a reservation.
struct Item {
  std::uint32_t quota;
  Shape shape;
  std::uint64_t amount;
  std::uint8_t shard = 0;  // picks a counter at each level that has shards; zero for the quotas' own

  [[nodiscard]] ALLOT_INLINE std::uint64_t target() const {
    return quota | std::uint64_t{shape.bits} << 32 | std::uint64_t{shard} << 56;
  }
  ALLOT_INLINE static Item of(std::uint64_t target, std::uint64_t amount) {
    return {static_cast<std::uint32_t>(target),
            {static_cast<std::uint16_t>(target >> 32)},
            amount,
            static_cast<std::uint8_t>(target >> 56)};
  }
};

// Where a quota's shards lie. It is set before its record is published, and stays for as long as that does.
struct ShardGroup {
  std::uint32_t bits = 0;

  static ShardGroup of(std::uint32_t first, std::uint32_t count) { return {first << 8 | count}; }
  [[nodiscard]] ALLOT_INLINE std::uint32_t first() const { return bits >> 8; }
  [[nodiscard]] ALLOT_INLINE std::uint32_t count() const { return bits & 0xff; }
  // `shard` is an item's, and neither it nor the count is zero.
  [[nodiscard]] ALLOT_INLINE std::uint32_t pick(std::uint8_t shard) const {
    // A division is slow, and with a shard for each processor none is needed.
    return first() + (shard <= count() ? shard - 1U : (shard - 1U) % count());
  }
};

struct SharedItem {
  Shared<std::uint64_t> target;
  Shared<std::uint64_t> amount;

  [[nodiscard]] ALLOT_INLINE Item load() const { return Item::of(target.load(), amount.load()); }
  ALLOT_INLINE void store(const Item& item) {
    target.store(item.target());
    amount.store(item.amount);
  }
};

}  // namespace allot::shm
