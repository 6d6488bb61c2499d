// Reserve and consume, by the short way where that will do.
//
// Each type of path has a function of its own, so that the compiler has few values to find registers for. It
// is reached by a jump, which is why it has at most six arguments and builds its result in place.
#include <sched.h>

#include "client/reserving.hpp"
#include "shm/plain_reserve.hpp"

namespace allot {
namespace detail {
namespace {

using shm::Verdict;

// So that a TTL fits half a word. Longer ones take the long way.
constexpr std::uint64_t kMaxPlainTtlMs = UINT32_MAX;

[[gnu::noinline]] void take_long_way(Result<Hold>& out, Connection& connection, const Quota& quota,
                                     std::uint64_t amount, const ReserveOptions& options,
                                     Intent intent) noexcept {
  const Demand demand{quota, amount};
  new (&out) Result<Hold>(reserve_slowly(connection, {&demand, 1}, options, intent));
}

template <bool Keyed, Intent Why>
[[gnu::noinline]] void reserve_one(Result<Hold>& out, Connection& connection, const Quota& quota,
                                   std::uint64_t amount, const ReserveOptions& options) noexcept;

template <bool Keyed, Intent Why>
[[gnu::noinline]] void try_again(Result<Hold>& out, const Quota& quota, std::uint64_t amount,
                                 const ReserveOptions& options, Verdict verdict) noexcept {
  Seat& seat = *last_seat;
  if (verdict == Verdict::no_journal && seat.journal->restock(shm::plain::kPairWords, Keyed))
    return reserve_one<Keyed, Why>(out, *seat.connection, quota, amount, options);
  take_long_way(out, *seat.connection, quota, amount, options, Why);
}

template <class Path, bool Keyed, Intent Why>
[[gnu::noinline, gnu::flatten]] void reserve_plainly(Result<Hold>& out, std::uint32_t index,
                                                     const Quota& quota, std::uint64_t amount,
                                                     const ReserveOptions& options,
                                                     shm::Route route) noexcept;

// `ThenReserve` is false if a reserve has just been turned away, so that the two cannot go round for ever.
template <class Path, bool ThenReserve>
[[gnu::noinline, gnu::flatten]] void refuse_plainly(Result<Hold>& out, std::uint32_t index,
                                                    const Quota& quota, std::uint64_t amount,
                                                    const ReserveOptions& options,
                                                    shm::Route route) noexcept {
  Seat& seat = *last_seat;
  const shm::Now now = seat.clock.now();
  const shm::Segment& segment = seat.journal->segment();
  shm::Obstacle obstacle;
  const Verdict verdict = segment.header->live_at(now.ms) && options.wait.count() <= 0
                              ? shm::plain::look<Path>(segment, {index, route, amount}, now, obstacle)
                              : Verdict::retry;
  Handle& handle = Access::handle(quota);
  if (verdict == Verdict::over_limit) [[likely]] {
    if (!ThenReserve) handle.was_refused.store(true, std::memory_order_relaxed);
    return describe(obstacle, handle, *seat.journal, std::construct_at(&out, Status::exhausted)->error());
  }
  if (!ThenReserve) return take_long_way(out, *seat.connection, quota, amount, options, Intent::reserve);
  handle.was_refused.store(false, std::memory_order_relaxed);
  reserve_plainly<Path, false, Intent::reserve>(out, index, quota, amount, options, route);
}

template <class Path, bool Keyed, Intent Why>
[[gnu::noinline, gnu::flatten]] void reserve_plainly(Result<Hold>& out, std::uint32_t index,
                                                     const Quota& quota, std::uint64_t amount,
                                                     const ReserveOptions& options,
                                                     shm::Route route) noexcept {
  // Every call comes first, while there is little to keep across it.
  const shm::Demand demand{index, route, amount,
                           Path::kSharded ? shm::shard_for(sched_getcpu()) : std::uint8_t{0}};
  Seat& seat = *last_seat;
  const shm::Now now = seat.clock.now();
  shm::Journal& journal = *seat.journal;
  shm::KeyClaim claim;
  if constexpr (Keyed)
    claim = claim_of(journal.segment(), std::span<const shm::Demand, 1>(&demand, 1), options.key, Why);
  const auto ttl_ms = static_cast<std::uint32_t>(options.ttl.count());
  const Verdict verdict = shm::plain::reserve<Path>(
      journal, demand, {ttl_ms, Keyed ? &claim : nullptr}, now, [&](const shm::Grant& grant) ALLOT_LAMBDA {
        std::construct_at(&out, std::in_place, granted(seat, grant, ttl_ms));
      });
  if (verdict == Verdict::ok) [[likely]] {
    return;
  }
  if constexpr (!Keyed && !Path::kSharded) {
    if (verdict == Verdict::over_limit)
      return refuse_plainly<Path, false>(out, index, quota, amount, options, route);
  }
  try_again<Keyed, Why>(out, quota, amount, options, verdict);
}

template <bool Keyed, Intent Why>
ALLOT_INLINE void choose_way(Result<Hold>& out, Connection& connection, const Quota& quota,
                             std::uint64_t amount, const ReserveOptions& options) {
  const auto long_way = [&]() ALLOT_LAMBDA { take_long_way(out, connection, quota, amount, options, Why); };
  const Seat* const seat = connection.ready_writer();
  shm::Demand demand;
  if (seat == nullptr || options.bind_to_process || amount > kMaxAmount ||
      static_cast<std::uint64_t>(options.ttl.count()) - 1 >= kMaxPlainTtlMs ||
      (Keyed && options.key.size() > kMaxKeyBytes) ||
      !Access::handle(quota).bind(seat->journal->segment(), amount, demand)) [[unlikely]] {
    return long_way();
  }
  const auto short_way = [&]<class Path>(std::type_identity<Path>) ALLOT_LAMBDA {
    if constexpr (!Keyed && !Path::kSharded) {
      if (Access::handle(quota).was_refused.load(std::memory_order_relaxed))
        return refuse_plainly<Path, true>(out, demand.quota, quota, amount, options, demand.route);
    }
    reserve_plainly<Path, Keyed, Why>(out, demand.quota, quota, amount, options, demand.route);
  };
  if (!demand.route.has(shm::Route::kSharded | shm::Route::kPassedThrough)) [[likely]] {
    return shm::plain::with_path<false>(demand.route.shape(), short_way, long_way);
  }
  if (demand.route.has(shm::Route::kPassedThrough)) return long_way();
  shm::plain::with_path<true>(demand.route.shape(), short_way, long_way);
}

template <bool Keyed, Intent Why>
[[gnu::noinline]] void reserve_one(Result<Hold>& out, Connection& connection, const Quota& quota,
                                   std::uint64_t amount, const ReserveOptions& options) noexcept {
  choose_way<Keyed, Why>(out, connection, quota, amount, options);
}

}  // namespace
}  // namespace detail

void Client::reserve_into(Result<Hold>& out, const Client& client, const Quota& quota, std::uint64_t amount,
                          const ReserveOptions& options) noexcept {
  using detail::Intent;
  if (!options.key.empty())
    return detail::reserve_one<true, Intent::reserve>(out, *client.connection_, quota, amount, options);
  detail::choose_way<false, Intent::reserve>(out, *client.connection_, quota, amount, options);
}

Result<Hold> Client::reserve(std::span<const Demand> demands, const ReserveOptions& options) const noexcept {
  if (demands.size() == 1) return reserve(demands[0].quota, demands[0].amount, options);
  return detail::reserve_slowly(*connection_, demands, options, detail::Intent::reserve);
}

Result<Balance> Client::consume(const Quota& quota, std::uint64_t amount,
                                const ReserveOptions& options) const noexcept {
  Result<Hold> hold(Result<Hold>::Unset{});
  if (options.key.empty()) {
    reserve_into(hold, *this, quota, amount, options);
  } else {
    detail::reserve_one<true, detail::Intent::consume>(hold, *connection_, quota, amount, options);
  }
  if (!hold) return hold.error();
  // A replay that is still held was left half done, and is finished here.
  if (const Outcome outcome = hold->state() == State::committed ? Status::ok : hold->commit(); !outcome) {
    if (!options.key.empty()) hold->detach();
    return outcome.status();
  }
  return Balance{hold->available(), hold->version(), hold->replayed()};
}

}  // namespace allot
