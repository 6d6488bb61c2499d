// What the quota ledger records. An event's place in `Event` is its tag on disk and its members' order is
// their order on disk: both may only be added to. Times are steady milliseconds unless they say wall.
#pragma once

#include <absl/container/inlined_vector.h>

#include <bit>
#include <boost/container/static_vector.hpp>
#include <boost/describe/class.hpp>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

namespace allot::ledger {

inline constexpr std::uint8_t kEventsVersion = 4;
inline constexpr std::uint32_t kNoParent = 0xffff'ffff;
inline constexpr std::size_t kMaxItems = 8;
inline constexpr std::uint32_t kMaxTableEntries = 1U << 25;  // of quotas, and of slots

// Bytes that pass their checksum and still make no sense.
struct BadEvent : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class RecordedKind : std::uint8_t { none, capacity, concurrency, rate };
enum class SettlementKind : std::uint8_t { committed = 1, released, expired };
// The last two are a budget's: the cost of ingested usage, and the step to the invoice's figure.
enum class AdjustmentCause : std::uint8_t { free, reconcile, ingest, lost_allowance, reload, cost, true_up };

// An item with no shape is usage of the budget before it, and its `quota` is a price's record.
struct RecordedItem {
  std::uint32_t quota;
  std::uint32_t shape;  // the Kind of each level, two bits each from the root, in the low 16
  std::uint64_t amount;

  // The quota and the shape as one word.
  [[nodiscard]] std::uint64_t target() const {
    std::uint64_t word = 0;
    std::memcpy(&word, this, sizeof word);
    return word;
  }
  void set_target(std::uint64_t word) { std::memcpy(this, &word, sizeof word); }
  bool operator==(const RecordedItem& other) const {
    return target() == other.target() && amount == other.amount;
  }
};
static_assert(offsetof(RecordedItem, shape) == 4 && std::endian::native == std::endian::little);
BOOST_DESCRIBE_STRUCT(RecordedItem, (), (quota, shape, amount))
using Items = boost::container::static_vector<RecordedItem, kMaxItems>;
using Amounts = boost::container::static_vector<std::uint64_t, kMaxItems>;

// Stored as eight plain bytes, which a varint would only lengthen.
enum class Hash : std::uint64_t {};

// 96 bits of an idempotency key's digest, and 32 of its request's.
struct RecordedKey {
  std::uint64_t low;
  std::uint32_t high;
  std::uint32_t request;
  bool operator==(const RecordedKey&) const = default;
};
static_assert(sizeof(RecordedKey) == 16, "stored as it lies in memory");

struct RecordedId {
  std::uint32_t slot;
  std::uint32_t generation;
  std::uint64_t created_ms;
  bool operator==(const RecordedId&) const = default;
};
BOOST_DESCRIBE_STRUCT(RecordedId, (), (slot, generation, created_ms))

// Spent at once, with no reservation.
struct Consumed {
  std::uint64_t time_ms;
  RecordedItem item;
};

struct Reserved {
  RecordedId id;
  std::uint64_t ttl_ms;
  Items items;
  std::optional<RecordedKey> key;
  std::uint32_t bound_session;  // zero unless the hold ends with its process
};

struct Ended {
  std::uint32_t slot;
  SettlementKind settlement;
  std::uint64_t time_ms;
  Amounts used;  // one for each item of a commit, and of an expiry that had progress
};

struct Extended {
  std::uint32_t slot;
  std::uint64_t deadline_ms;
};
BOOST_DESCRIBE_STRUCT(Extended, (), (slot, deadline_ms))

// A commit that came after its hold had expired.
struct Charged {
  RecordedId id;
  Items items;
  Amounts asked;  // differs where a quota of the reserve does not charge overruns
};
BOOST_DESCRIBE_STRUCT(Charged, (), (id, items, asked))

// A change to one quota's committed figure; each ancestor that it reaches has an event of its own.
struct Adjusted {
  std::uint32_t quota;
  std::int64_t change;
  AdjustmentCause cause;
  std::uint64_t as_of;  // a reconciliation's position
  std::string actor;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(Adjusted, (), (quota, change, cause, as_of, actor, reason))

struct QuotaOpened {
  std::uint32_t quota;
  std::uint32_t parent;
  std::uint32_t serial;
  std::string name;
};
BOOST_DESCRIBE_STRUCT(QuotaOpened, (), (quota, parent, serial, name))

struct QuotaEvicted {
  std::uint32_t quota;
};
BOOST_DESCRIBE_STRUCT(QuotaEvicted, (), (quota))

struct WindowSet {
  std::uint32_t quota;
  std::int64_t end_wall_ms;  // zero for no window
  std::uint32_t rule;        // a fingerprint, to notice another window in the config
  bool turned;               // committed starts again from zero
};
BOOST_DESCRIBE_STRUCT(WindowSet, (), (quota, end_wall_ms, rule, turned))

// A strict or lent quota may have granted up to this much.
struct CeilingSet {
  std::uint32_t quota;
  std::uint64_t ceiling;
};
BOOST_DESCRIBE_STRUCT(CeilingSet, (), (quota, ceiling))

// A soft threshold is announced. Zero announces nothing, and comes before one that is no higher than the
// last.
struct ThresholdSet {
  std::uint32_t quota;
  std::uint8_t percent;
};
BOOST_DESCRIBE_STRUCT(ThresholdSet, (), (quota, percent))

// What a recount added to a counter. The ledger state does not change.
struct Repaired {
  std::uint32_t quota;
  std::int64_t committed;
  std::int64_t reserved;
};
BOOST_DESCRIBE_STRUCT(Repaired, (), (quota, committed, reserved))

struct LimitSet {
  std::string name;
  std::optional<std::uint64_t> limit;  // empty: back to the config's
  std::uint64_t until_ms;              // zero: until it is unset. With no limit: only those due by then end
  std::string actor;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(LimitSet, (), (name, limit, until_ms, actor, reason))

struct FreeKeyUsed {
  Hash low;
  Hash high;
  std::uint64_t amount;
  std::uint64_t time_ms;
};
BOOST_DESCRIBE_STRUCT(FreeKeyUsed, (), (low, high, amount, time_ms))

// The oldest keys of frees have passed their retention.
struct KeysForgotten {
  std::uint64_t of_reserves;  // only in version 1, whose ledger state had the keys of ended reservations
  std::uint64_t of_frees;
};
BOOST_DESCRIBE_STRUCT(KeysForgotten, (), (of_reserves, of_frees))

struct JournalDrained {
  std::uint32_t journal;
  std::uint64_t position;
};
BOOST_DESCRIBE_STRUCT(JournalDrained, (), (journal, position))

// Journals start again from zero. The sizes are the most that each table may grow to.
struct SegmentStarted {
  Hash id;
  Hash seed_low;
  Hash seed_high;
  std::uint32_t quotas;
  std::uint32_t slots;
  std::uint32_t key_chunks;
  std::uint32_t journals;
  std::uint32_t pages;
  std::int64_t clock_offset_ns;
};
BOOST_DESCRIBE_STRUCT(SegmentStarted, (),
                      (id, seed_low, seed_high, quotas, slots, key_chunks, journals, pages, clock_offset_ns))

// Every operation of the segment is in the ledger, and it takes no more.
struct SegmentRetired {
  std::uint64_t time_ms;
};
BOOST_DESCRIBE_STRUCT(SegmentRetired, (), (time_ms))

// What only the segment knew of a quota when it was retired.
struct RecordSaved {
  std::uint32_t quota;
  std::uint64_t version;
  std::uint64_t bucket_owed;
};
BOOST_DESCRIBE_STRUCT(RecordSaved, (), (quota, version, bucket_owed))

struct ClockSet {
  std::int64_t wall_less_steady_ms;
};
BOOST_DESCRIBE_STRUCT(ClockSet, (), (wall_less_steady_ms))

// A named number that moves in step with the events around it.
struct CursorSet {
  std::string name;
  std::uint64_t value;
};
BOOST_DESCRIBE_STRUCT(CursorSet, (), (name, value))

// A quota's account with its lender. Amounts are running totals since it was opened.
struct AllowanceSet {
  std::uint32_t quota;
  Hash id;  // zero: the account is closed
  std::uint64_t sequence;
  std::uint64_t earlier;  // committed in past windows
  std::uint64_t granted;  // usage above this is a debt
  std::uint64_t forgiven;
};
BOOST_DESCRIBE_STRUCT(AllowanceSet, (), (quota, id, sequence, earlier, granted, forgiven))

// Only in checkpoints.
struct QuotaRestored {
  std::uint32_t quota;
  std::uint64_t committed;
  std::uint64_t updated_ms;
};
BOOST_DESCRIBE_STRUCT(QuotaRestored, (), (quota, committed, updated_ms))

// Only in checkpoints of version 1.
struct KeyRestored {
  RecordedKey use;
  RecordedId id;
  std::uint64_t deadline_ms;
  SettlementKind settlement;
  std::uint64_t ended_ms;
};
BOOST_DESCRIBE_STRUCT(KeyRestored, (), (use, id, deadline_ms, settlement, ended_ms))

// An override of a rate.
struct RateSet {
  LimitSet burst;
  std::uint64_t units;
  std::uint32_t period_ms;
};
BOOST_DESCRIBE_STRUCT(RateSet, (), (burst, units, period_ms))

struct RaisedThreshold {
  std::uint8_t percent;
  std::uint64_t limit;  // the highest under which it is known to have been reached
  bool operator==(const RaisedThreshold&) const = default;
};
BOOST_DESCRIBE_STRUCT(RaisedThreshold, (), (percent, limit))

struct RaisedThresholds {
  using List = absl::InlinedVector<RaisedThreshold, 4>;
  List list;                // by percent
  std::uint64_t limit = 0;  // as of the last look; zero while the list is empty
  bool operator==(const RaisedThresholds&) const = default;
};
BOOST_DESCRIBE_STRUCT(RaisedThresholds, (), (list, limit))

// The thresholds that are not to be raised again. A new window empties them.
struct ThresholdsSaved {
  std::uint32_t quota;
  RaisedThresholds raised;
  std::uint64_t announced;  // of a lent quota: how many of its lender's crossings this ledger has
  bool operator==(const ThresholdsSaved&) const = default;
};
BOOST_DESCRIBE_STRUCT(ThresholdsSaved, (), (quota, raised, announced))

// The quota has another kind of window now, and this much was spent before that began.
struct UsageLapsed {
  std::uint32_t quota;
  std::uint64_t amount;
};
BOOST_DESCRIBE_STRUCT(UsageLapsed, (), (quota, amount))

// In checkpoints, and for a budget that takes the place of one with another name.
struct LapsedRestored {
  std::uint32_t quota;
  std::uint64_t lapsed;
};
BOOST_DESCRIBE_STRUCT(LapsedRestored, (), (quota, lapsed))

enum class RefusalReason : std::uint8_t {
  other,
  over_limit,
  never_fits,
  queued,
  guaranteed,
  over_share,
  busy,
  cut_off,
  elsewhere,
  suspended,
  table_full,
};

// Adds to a count. By name, since the count outlasts the quota's record.
struct RefusalsCounted {
  std::string name;
  std::int64_t minute;  // of the wall clock, since 1970
  RefusalReason reason;
  std::uint64_t count;
};
BOOST_DESCRIBE_STRUCT(RefusalsCounted, (), (name, minute, reason, count))

// How fast a rate's bucket refills, so that the ledger state can follow it. Zero units: it has no bucket.
struct RefillSet {
  std::uint32_t quota;
  std::uint64_t units;
  std::uint32_t period_ms;
};
BOOST_DESCRIBE_STRUCT(RefillSet, (), (quota, units, period_ms))

// Only in checkpoints: what the bucket owed when its quota was last updated.
struct BucketRestored {
  std::uint32_t quota;
  std::uint64_t owed;
};
BOOST_DESCRIBE_STRUCT(BucketRestored, (), (quota, owed))

// Only in checkpoints: when a reservation that had a key last ended.
struct LastKeyRestored {
  std::uint64_t ended_ms;
};
BOOST_DESCRIBE_STRUCT(LastKeyRestored, (), (ended_ms))

// What a hold has used so far.
struct Progressed {
  std::uint32_t slot;
  Amounts used;
};
BOOST_DESCRIBE_STRUCT(Progressed, (), (slot, used))

enum class TenantAction : std::uint8_t { set, suspend, resume, end, credit };

// One step of a tenant's history. It takes the place of any that have this number or a later one.
struct TenantChanged {
  std::string tenant;
  std::uint32_t number = 0;
  TenantAction action = TenantAction::set;
  std::uint8_t anchor_day = 0;  // zero: as before
  std::int64_t wall_ms = 0;
  std::string actor;
  std::string name;         // a plan's, where empty is as before; or a top-up's key
  std::int64_t day = 0;     // since 1970, on the tenant's clock: the first of the plan, or after the end
  std::string time_zone;    // empty: as before
  std::int64_t amount = 0;  // of a top-up, in a budget's units
  std::int64_t expires_wall_ms = 0;  // zero: never
  std::optional<RecordedKey> key;    // of any but a top-up; since version 4
  bool operator==(const TenantChanged&) const = default;
};
BOOST_DESCRIBE_STRUCT(TenantChanged, (),
                      (tenant, number, action, anchor_day, wall_ms, actor, name, day, time_zone, amount,
                       expires_wall_ms, key))

// What the invoices say of a prepaid tenant's credit: all that its budget has ever been charged may come to
// its top-ups plus `correction`, or to `floor` if that is more.
struct BalanceSet {
  std::string tenant;
  std::uint64_t sequence = 0;
  std::int64_t correction = 0;
  std::int64_t floor = 0;
  // It allows for the top-ups among this many changes that had expired by this time.
  std::uint32_t changes = 0;
  std::int64_t wall_ms = 0;
  Hash basis{};  // a digest of the prices and plans that it was worked out under; since version 3
  bool operator==(const BalanceSet&) const = default;
};
BOOST_DESCRIBE_STRUCT(BalanceSet, (), (tenant, sequence, correction, floor, changes, wall_ms, basis))

enum class DeliveryState : std::uint8_t { pending, delivered, failed, skipped };

struct DeliveryTried {
  std::uint64_t number = 0;
  DeliveryState state = DeliveryState::pending;
  std::uint32_t attempts = 0;
  std::int64_t next_wall_ms = 0;
  std::string result;
};
BOOST_DESCRIBE_STRUCT(DeliveryTried, (), (number, state, attempts, next_wall_ms, result))

// One webhook's message for one receiver.
struct DeliveryQueued {
  DeliveryTried tried;
  std::string id;
  std::string url;
  std::string type;
  std::string tenant;  // empty if it concerns none
  std::string body;
  std::int64_t wall_ms = 0;
};
BOOST_DESCRIBE_STRUCT(DeliveryQueued, (), (tried, id, url, type, tenant, body, wall_ms))

using Event =
    std::variant<Consumed, Reserved, Ended, Extended, Charged, Adjusted, QuotaOpened, QuotaEvicted, WindowSet,
                 CeilingSet, ThresholdSet, Repaired, LimitSet, FreeKeyUsed, KeysForgotten, JournalDrained,
                 SegmentStarted, SegmentRetired, RecordSaved, ClockSet, CursorSet, QuotaRestored, KeyRestored,
                 AllowanceSet, RateSet, ThresholdsSaved, UsageLapsed, LapsedRestored, RefusalsCounted,
                 RefillSet, BucketRestored, LastKeyRestored, Progressed, TenantChanged, BalanceSet,
                 DeliveryTried, DeliveryQueued>;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace allot::ledger
