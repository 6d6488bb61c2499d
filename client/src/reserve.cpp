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

}  // namespace
}  // namespace detail

Result<Hold> Client::reserve(std::span<const Demand> demands, const ReserveOptions& options) const noexcept {
  detail::Reserving call(*connection_, demands, options, detail::Intent::reserve);
  const Status status = call.run();
  return status == Status::ok ? detail::hold_of(call) : detail::refusal_of<Hold>(call, status);
}

Result<Balance> Client::consume(const Quota& quota, std::uint64_t amount,
                                const ReserveOptions& options) const noexcept {
  const Demand demand{quota, amount};
  detail::Reserving call(*connection_, {&demand, 1}, options, detail::Intent::consume);
  if (const Status status = call.run(); status != Status::ok)
    return detail::refusal_of<Balance>(call, status);
  if (!call.makes_hold()) return detail::balance_of(call, false);

  // A replay that was left half done is finished here. After a failure the hold stays for the next one.
  Hold::Data data;
  call.give_hold(data);
  data.owned = false;
  const Outcome outcome = data.state == State::committed ? Status::ok : Hold(data).commit();
  if (!outcome) return outcome.status();
  return detail::balance_of(call, data.replayed);
}

}  // namespace allot
