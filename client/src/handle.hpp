// A Quota's state: its name, and the record that the name last stood for.
#pragma once

#include "client/src/connection.hpp"
#include "shm/ops/admission.hpp"

namespace allot::detail {

// Zero stands for no time.
ALLOT_INLINE std::optional<Time> time_of(std::int64_t wall_ms) {
  return wall_ms != 0 ? std::optional(Time(std::chrono::milliseconds(wall_ms))) : std::nullopt;
}

// The record that a name last stood for: its serial, whether its path has a rate, and its index. It is one
// word so that threads can share it.
struct Binding {
  static constexpr std::uint64_t kHasRate = 1U << 31;
  std::uint64_t bits;

  static Binding of(std::uint32_t quota, shm::CallPlan plan) {
    return {std::uint64_t{plan.serial()} << 32 | (plan.shape().has_rate() ? kHasRate : 0) | quota};
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t quota() const { return bits & (kHasRate - 1); }
  [[nodiscard]] ALLOT_INLINE bool has_rate() const { return (bits & kHasRate) != 0; }

  // False if the name must be resolved first.
  ALLOT_INLINE bool bind(std::span<const shm::Record> records, std::uint64_t amount,
                         shm::BoundDemand& out) const {
    if (quota() >= records.size()) return false;
    const shm::CallPlan plan{records[quota()].plan.load()};
    out.quota = quota();
    out.plan = plan;
    out.amount = amount;
    out.shard = 0;
    return (plan.bits ^ bits) >> 32 == 0 && plan.is_open();
  }
  ALLOT_INLINE bool bind(const shm::Segment& segment, std::uint64_t amount, shm::BoundDemand& out) const {
    return bind(segment.records.first(segment.quota_extent()), amount, out);
  }
};

struct Handle {
  enum class Of : bool { quota, price };
  explicit Handle(std::string_view text, Of kind = Of::quota);

  std::atomic<std::uint64_t> binding = UINT64_MAX;
  std::atomic<std::uint64_t> price_binding = UINT64_MAX;  // of a metered quota that needs credit
  // When the daemon was last told that this name wants more than its share.
  std::atomic<std::uint32_t> wanted_ms = 0;
  // The segment and config under which the daemon last refused the name, and why.
  std::atomic<std::uint64_t> refusal = 0;
  std::array<std::uint8_t, shm::kMaxDepth> level_ends{};
  const std::string name;
  const bool is_well_formed;  // as far as a client can tell
  Access::ShortName short_name{};

  ALLOT_INLINE bool bind(const shm::Segment& segment, std::uint64_t amount, shm::BoundDemand& out) const {
    return Binding{binding.load(std::memory_order_relaxed)}.bind(segment, amount, out);
  }
  // Looks in the segment's index alone.
  bool look_up(const shm::Segment& segment);
  // Asks the daemon, through the journal, for a record that is not there, and waits. `replanned` means that
  // the caller should start again. A price is asked for with the call's budget.
  shm::ResultCode resolve(ThreadState& thread_state, Patience& patience, std::uint32_t budget = shm::kNone);
  // The same, even if the record is there.
  shm::ResultCode ask(ThreadState& thread_state, Patience& patience, std::uint32_t budget = shm::kNone);

  // The prefix that names the level at `depth`.
  [[nodiscard]] std::string_view level(unsigned depth) const { return {name.data(), level_ends[depth]}; }
};

// Gives the Quota a copy of its handle's binding. False if the name must be resolved first.
inline bool renew_binding(const Quota& quota, const shm::Segment& segment) {
  shm::BoundDemand bound;
  if (!Access::handle(quota).bind(segment, 0, bound)) return false;
  Access::binding(quota).store(Binding::of(bound.quota, bound.plan).bits, std::memory_order_relaxed);
  const shm::Digest name = segment.records[bound.quota].name.load();
  Access::name_hint(quota).store(name.high << 32 | static_cast<std::uint32_t>(name.low),
                                 std::memory_order_relaxed);
  return true;
}

// As much of the name's digest as says where its keys lie. It may be out of date, so it is only for a
// prefetch.
ALLOT_INLINE shm::Digest likely_digest(const Quota& quota) {
  const std::uint64_t hint = Access::name_hint(quota).load(std::memory_order_relaxed);
  return {hint, hint >> 32};
}

}  // namespace allot::detail
