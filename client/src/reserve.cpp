#include <boost/container/static_vector.hpp>

#include "client/src/reserving.hpp"

namespace allot {
namespace detail {
namespace {

template <class T>
[[gnu::noinline]] Result<T> refusal_of(const Reserving& call, Status status) {
  Result<T> result(status);
  call.explain(result.error());
  return result;
}

ALLOT_INLINE Result<Hold> hold_of(const Reserving& call) {
  Result<Hold> result(std::in_place, Hold::Data{});
  call.give_hold(Access::data(*result));
  call.give_limits(Access::limits(*result));
  return result;
}

ALLOT_INLINE Result<Balance> balance_of(const Reserving& call, bool replayed) {
  Result<Balance> result(std::in_place, call.grant().tightest[0].remaining, call.grant().version, replayed);
  call.give_limits(result->limits);
  return result;
}

ALLOT_INLINE Result<Hold> run_reserve(Reserving&& call) {
  const Status status = call.run();
  return status == Status::ok ? hold_of(call) : refusal_of<Hold>(call, status);
}

ALLOT_INLINE Result<Balance> run_consume(Reserving&& call) {
  if (const Status status = call.run(); status != Status::ok) return refusal_of<Balance>(call, status);
  if (!call.makes_hold()) return balance_of(call, false);

  // A replay that was left half done is finished here. After a failure a keyed hold stays for the next one.
  Hold::Data data;
  call.give_hold(data);
  data.owned = !call.is_keyed();
  const Outcome outcome = data.state == State::committed ? Status::ok : Hold(data).commit();
  if (!outcome) return outcome.status();
  return balance_of(call, data.replayed);
}

ALLOT_INLINE bool is_sound(const PricedUsage& usage, std::size_t others) {
  if (usage.quantities.empty() || 1 + others + usage.quantities.size() > kMaxQuotasPerReserve ||
      usage.dimensions.size() > shm::kMaxCallDimensions)
    return false;
  for (std::size_t index = 1; index < usage.quantities.size(); ++index) {
    for (const Quantity& earlier : usage.quantities.first(index)) {
      if (earlier.meter == usage.quantities[index].meter) return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace detail

Result<Hold> Client::reserve(std::span<const Demand> demands, const ReserveOptions& options) const noexcept {
  return detail::run_reserve({*connection_, demands, options, detail::Intent::reserve});
}

Result<Balance> Client::consume(const Quota& quota, std::uint64_t amount,
                                const ReserveOptions& options) const noexcept {
  const Demand demand{quota, amount};
  return detail::run_consume({*connection_, {&demand, 1}, options, detail::Intent::consume});
}

Result<Hold> Client::reserve_usage(const Quota& budget, List<Quantity> usage, List<Dimension> dimensions,
                                   List<Demand> others, const ReserveOptions& options) const noexcept {
  const detail::PricedUsage priced{usage, dimensions};
  if (!detail::is_sound(priced, others.size())) return Status::invalid;
  boost::container::static_vector<Demand, kMaxQuotasPerReserve> demands;
  demands.push_back({budget, 0});
  for (const Demand& other : others) demands.push_back(other);
  return detail::run_reserve(
      {*connection_, {demands.data(), demands.size()}, options, detail::Intent::reserve, &priced});
}

Result<Balance> Client::consume_usage(const Quota& budget, List<Quantity> usage, List<Dimension> dimensions,
                                      const ReserveOptions& options) const noexcept {
  const detail::PricedUsage priced{usage, dimensions};
  if (!detail::is_sound(priced, 0)) return Status::invalid;
  const Demand demand{budget, 0};
  return detail::run_consume({*connection_, {&demand, 1}, options, detail::Intent::consume, &priced});
}

}  // namespace allot
