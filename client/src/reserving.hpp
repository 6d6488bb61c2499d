// One call to reserve or consume. Nearly always its first attempt is granted; `persist` deals with all else,
// and makes the same attempt again.
#pragma once

#include <sched.h>

#include "client/src/handle.hpp"
#include "shm/ops/reserve.hpp"

namespace allot::detail {

// Part of a key's request, so that one key cannot stand for both.
enum class Intent : std::uint64_t { reserve, consume };

class Place;

class Reserving {
 public:
  // `usage` is the first quota's, and takes the place of its amount.
  ALLOT_INLINE Reserving(Connection& connection, std::span<const Demand> asked, const ReserveOptions& options,
                         Intent intent, const PricedUsage* usage = nullptr)
      : connection_(connection), asked_(asked), options_(options), intent_(intent), usage_(usage) {}

  // `ok` for a grant, and for the replay of one.
  ALLOT_INLINE Status run() {
    if (asked_.size() - 1 >= kMaxQuotasPerReserve || ttl_ms() - 1 >= shm::kMaxTtlMs ||
        options_.key.size() > kMaxKeyBytes) [[unlikely]] {
      return Status::invalid;
    }
    if (options_.bind_to_process) connection_.note_bound_hold();
    thread_state_ = connection_.ready_writer();
    code_ = thread_state_ != nullptr ? attempt(false) : shm::ResultCode::retry;
    return code_ == shm::ResultCode::ok ? Status::ok : persist();
  }

  // A key lives in a slot, so a consume that has one is a reserve, which its caller commits. So is one that
  // needs credit, since only a hold keeps a quota and its cost together in the ledger.
  [[nodiscard]] ALLOT_INLINE bool makes_hold() const {
    return intent_ == Intent::reserve || is_keyed() || first_asked_ != 0;
  }
  [[nodiscard]] ALLOT_INLINE bool is_keyed() const { return !options_.key.empty(); }

  // These three are for after `ok`.
  [[nodiscard]] ALLOT_INLINE const shm::Grant& grant() const { return attempt_.grant; }
  // Field by field: a copy of the whole would stall on the stores that made it.
  ALLOT_INLINE void give_hold(Hold::Data& out) const {
    const shm::HoldId& id = grant().id;
    out.connection = &connection_;
    out.slot = id.slot;
    out.generation = id.generation;
    out.created_ms = id.created_ms;
    out.version = grant().version;
    out.available = grant().tightest[0].remaining;
    out.incarnation = process_incarnation;
    out.state = State::held;
    out.replayed = false;
    out.owned = true;
    out.charged = false;
    out.expires_ms = wall_ms(id.created_ms + ttl_ms());
    if (code_ == shm::ResultCode::key_found) [[unlikely]] {
      const shm::KeyMatch& match = attempt_.search.match;
      out.expires_ms = match.deadline_ms == 0 ? 0 : wall_ms(match.deadline_ms);
      out.state = public_state(match.state);
      out.replayed = true;
      out.owned = false;
    }
  }
  ALLOT_INLINE void give_limits(Limits& out) const {
    for (const shm::Tightest& level : std::span(grant().tightest).first(asked_.size()))
      out.add(level.limit, level.remaining, Time(std::chrono::milliseconds(level.resets_at_ms)));
  }

  // For after any other status.
  void explain(Refusal& refusal) const;

 private:
  [[nodiscard]] ALLOT_INLINE std::uint64_t ttl_ms() const {
    return static_cast<std::uint64_t>(options_.ttl.count());
  }
  [[nodiscard]] ALLOT_INLINE std::int64_t wall_ms(std::uint64_t steady_ms) const {
    return static_cast<std::int64_t>(steady_ms) + thread_state_->segment->header->wall_less_steady_ms.peek();
  }
  [[nodiscard]] ALLOT_INLINE std::span<const shm::BoundDemand> demands() const {
    return {demands_, first_asked_ + asked_.size()};
  }
  [[nodiscard]] ALLOT_INLINE std::span<shm::BoundDemand> with_prices() {
    return {demands_, asked_.size() + (usage_ != nullptr ? usage_->quantities.size() : 0)};
  }
  [[nodiscard]] ALLOT_INLINE Handle& handle(std::size_t index) const {
    return Access::handle(asked_[index].quota);
  }

  // Returns whether any name had a rate when it was last used.
  [[nodiscard]] ALLOT_INLINE bool prefetch_records(const shm::Segment& segment) const {
    const std::span<const shm::Record> records = segment.records;
    std::uint64_t bindings = 0;
    for (const Demand& demand : asked_) {
      const Binding binding{Access::binding(demand.quota).load(std::memory_order_relaxed)};
      bindings |= binding.bits;
      if (binding.quota() >= records.size()) [[unlikely]] {
        continue;
      }
      shm::prefetch_to_write(&records[binding.quota()]);
      shm::prefetch(&records[binding.quota()].plan);
      if (is_keyed()) shm::prefetch(&records[binding.quota()].name);
    }
    return Binding{bindings}.has_rate();
  }

  // Through each Quota's own copy of its binding. False if one is out of date, or an amount is too large.
  ALLOT_INLINE bool bind_quotas(const shm::Segment& segment, std::uint64_t& plans, std::uint64_t& rates) {
    const std::span<const shm::Record> records = segment.records.first(segment.quota_extent());
    shm::BoundDemand* bound = demands_;
    for (const Demand& demand : asked_) {
      const Binding binding{Access::binding(demand.quota).load(std::memory_order_relaxed)};
      if (!binding.bind(records, demand.amount, *bound) || bound->amount > kMaxAmount) [[unlikely]] {
        return false;
      }
      plans |= bound->plan.bits;
      rates |= bound++->plan.shape().rates();
    }
    return true;
  }

  [[nodiscard]] ALLOT_INLINE shm::ReserveTerms terms_of(bool has_key, bool called) const {
    return {ttl_ms(), has_key ? &claim_ : nullptr,
            options_.reserve_again ? shm::KeyUse::reserve_again : shm::KeyUse::reserve,
            options_.bind_to_process, called};
  }

  ALLOT_INLINE shm::ResultCode attempt(bool called) {
    ThreadState& thread_state = *thread_state_;
    const shm::Segment& segment = *thread_state.segment;
    // The clock is read while the records' lines are on their way.
    const bool had_rate = prefetch_records(segment);
    const bool has_key = is_keyed();
    if (has_key) hash_key(segment);
    PriceCache::Quote quote;
    if (usage_ != nullptr) thread_state.prices.quote(segment, *usage_, demands_ + asked_.size(), quote);
    now_ = thread_state.clock.now(had_rate);
    std::uint64_t plans = 0;
    std::uint64_t rates = 0;
    if (!bind_quotas(segment, plans, rates) || (rates != 0) != had_rate) [[unlikely]] {
      if (!renew_bindings(segment) || !bind_quotas(segment, plans, rates)) return shm::ResultCode::replanned;
      now_ = thread_state.clock.now(true);
    }
    if (usage_ != nullptr) {
      culprit_ = &handle(0);
      const shm::ResultCode code =
          thread_state.prices.bind(segment, *usage_, quote, demands_[0], demands_ + asked_.size());
      if (code != shm::ResultCode::ok) [[unlikely]] {
        return code;
      }
    }
    using shm::CallPlan;
    if (CallPlan{plans}.has(CallPlan::kPassedThrough | CallPlan::kSharded | CallPlan::kOwnPrices))
        [[unlikely]] {
      if (CallPlan{plans}.has(CallPlan::kPassedThrough)) return shm::ResultCode::replanned;
      if (CallPlan{plans}.has(CallPlan::kOwnPrices) && needs_credit()) return attempt_on_credit(called);
      if (CallPlan{plans}.has(CallPlan::kSharded)) shm::choose_shard(segment, with_prices(), sched_getcpu());
    }
    if (has_key) claim_key(segment);
    const shm::ReserveTerms terms = terms_of(has_key, called);
    if (intent_ == Intent::reserve || has_key)
      return shm::try_reserve(*thread_state.writer, with_prices(), terms, now_, attempt_);
    const shm::ResultCode code = shm::try_consume(*thread_state.writer, with_prices(), terms, now_, attempt_);
    if (code == shm::ResultCode::ok) connection_.after_spending(thread_state);
    return code;
  }

  [[nodiscard]] bool renew_bindings(const shm::Segment& segment) const;
  void hash_key(const shm::Segment& segment);
  void claim_key(const shm::Segment& segment);
  Status persist();
  shm::ResultCode prepare(Patience& patience);
  // Empty to try again.
  std::optional<Status> react(Patience& patience, Place& place, std::uint32_t seen);
  std::optional<Status> wait_or_refuse(Patience& patience, Place& place);
  Status replay();
  void look_at_limits();
  void ask_for_share() const;
  [[nodiscard]] bool is_tenant_inactive() const;

  // In reserving_on_credit.cpp.
  [[nodiscard]] bool needs_credit() const;
  shm::ResultCode resolve_metered_price(std::size_t index, Patience& patience);
  shm::ResultCode add_metered_prices(std::size_t& count);
  shm::ResultCode attempt_on_credit(bool called);
  void blame_metered_quota(Refusal& refusal) const;

  Connection& connection_;
  const std::span<const Demand> asked_;
  const ReserveOptions& options_;
  const Intent intent_;
  const PricedUsage* const usage_;
  ThreadState* thread_state_ = nullptr;
  shm::ResultCode code_ = shm::ResultCode::retry;
  bool has_obstacle_ = false;
  std::uint8_t first_asked_ = 0;  // in `demands_`: 1 once a budget that was not asked for is before them
  std::uint32_t queue_position_ = 0;
  const Handle* culprit_ = nullptr;  // the name that a refusal is about, if no one level of it refused
  // The rest is written before it is read, and is too much to clear on each call.
  shm::Now now_;
  shm::Digest key_text_;
  shm::KeyClaim claim_;
  shm::BoundDemand demands_[kMaxQuotasPerReserve];
  shm::Attempt attempt_;
};

}  // namespace allot::detail
