// A call on a prepaid tenant's metered quota also holds its cost on that tenant's budget. Its caller sees
// only the quotas that it has named. See shm/layout/price.hpp.
#include <boost/container/static_vector.hpp>

#include "client/src/reserving.hpp"
#include "shm/ops/quota_index.hpp"

namespace allot::detail {
namespace {

bool is_on_credit(const shm::BoundDemand& demand) { return demand.plan.needs_credit(); }

// Returns the budget, unless its record or the price's must be resolved first.
std::optional<shm::FoundQuota> bind_metered_price(const shm::Segment& segment, const Handle& quota,
                                                  std::uint64_t amount, shm::BoundDemand& price) {
  const Binding binding{quota.price_binding.load(std::memory_order_relaxed)};
  if (!binding.bind(segment, amount, price)) return std::nullopt;
  return shm::find_quota(segment, shm::MeteredPrice::of(segment.records[price.quota]).budget);
}

bool is_at_or_under(const shm::Segment& segment, const shm::BoundDemand& demand,
                    const shm::FoundQuota& level) {
  const unsigned levels = level.plan.shape().length();
  return demand.plan.shape().length() >= levels && segment.index_at(demand.quota, levels - 1) == level.quota;
}

}  // namespace

bool Reserving::needs_credit() const { return std::ranges::any_of(demands(), is_on_credit); }

shm::ResultCode Reserving::resolve_metered_price(std::size_t index, Patience& patience) {
  const shm::Segment& segment = *thread_state_->segment;
  shm::BoundDemand bound;
  if (bind_metered_price(segment, handle(index), 0, bound)) return shm::ResultCode::ok;
  Handle price(std::string(shm::kBeforeMeteredQuota) + handle(index).name, Handle::Of::price);
  if (!price.is_well_formed) return shm::ResultCode::bad_name;
  const auto is_found = [&] {
    if (!price.look_up(segment)) return false;
    handle(index).price_binding.store(price.binding.load(), std::memory_order_relaxed);
    return bind_metered_price(segment, handle(index), 0, bound).has_value();
  };
  if (is_found()) return shm::ResultCode::ok;
  // The daemon opens the budget too.
  const shm::ResultCode code = price.ask(*thread_state_, patience);
  if (code == shm::ResultCode::unknown_quota) return shm::ResultCode::unpriced;
  return code == shm::ResultCode::replanned && is_found() ? shm::ResultCode::ok : code;
}

// `count` is of all the demands, before and after. They stay as they were unless the result is `ok`.
shm::ResultCode Reserving::add_metered_prices(std::size_t& count) {
  const shm::Segment& segment = *thread_state_->segment;
  const std::span<const shm::BoundDemand> meters = with_prices().subspan(asked_.size());
  boost::container::static_vector<shm::BoundDemand, kMaxQuotasPerReserve> prices;
  std::optional<shm::BoundDemand> payer;
  if (usage_ != nullptr) payer = demands_[0];
  for (std::size_t index = 0; index < asked_.size(); ++index) {
    if (!is_on_credit(demands_[index])) continue;
    culprit_ = &handle(index);
    shm::BoundDemand price;
    const auto budget = bind_metered_price(segment, handle(index), demands_[index].amount, price);
    if (!budget) return shm::ResultCode::replanned;
    if (budget->plan.has(shm::CallPlan::kPassedThrough)) return shm::ResultCode::forbidden;
    if (!payer) {
      payer = shm::BoundDemand{};
      std::tie(payer->quota, payer->plan) = std::tie(budget->quota, budget->plan);
    }
    if (!is_at_or_under(segment, *payer, *budget)) return shm::ResultCode::bad_name;
    // The usage that the call names is billed in the quota's place.
    const auto is_its_meter = [&](const shm::BoundDemand& meter) {
      return shm::meter_of(segment.records[meter.quota]).peek() ==
             shm::MeteredPrice::of(segment.records[price.quota]).meter;
    };
    if (std::ranges::any_of(meters, is_its_meter)) continue;
    if (shm::UnitPrice::of(segment.records[price.quota]).has(shm::UnitPrice::kEnded))
      return shm::ResultCode::unpriced;
    const auto same = std::ranges::find(prices, price.quota, &shm::BoundDemand::quota);
    same == prices.end() ? prices.push_back(price) : void(same->amount += price.amount);
  }
  culprit_ = &handle(0);
  const std::uint8_t first = usage_ == nullptr ? 1 : 0;
  if (first + count + prices.size() > kMaxQuotasPerReserve) return shm::ResultCode::bad_name;
  prices.insert(prices.end(), meters.begin(), meters.end());
  shm::u128 parts = 0;
  for (const shm::BoundDemand& price : prices) {
    if (price.amount > kMaxAmount) return shm::ResultCode::bad_amounts;
    parts += shm::parts_at(segment.records[price.quota], price.amount);
  }
  const std::uint64_t cost = shm::cost_of(parts);
  if (!payer || cost > kMaxAmount) return shm::ResultCode::bad_amounts;
  payer->amount = cost;
  std::shift_right(demands_, demands_ + first + asked_.size(), first_asked_ = first);
  demands_[0] = *payer;
  count = std::ranges::copy(prices, demands_ + first + asked_.size()).out - demands_;
  return shm::ResultCode::ok;
}

shm::ResultCode Reserving::attempt_on_credit(bool called) {
  const shm::Segment& segment = *thread_state_->segment;
  // Of the call as it was asked, so that a repeat is known whatever the tenant's plan has become.
  if (is_keyed()) claim_key(segment);
  std::size_t count = with_prices().size();
  shm::ResultCode code = add_metered_prices(count);
  if (code != shm::ResultCode::ok) return code;
  shm::choose_shard(segment, {demands_, count}, sched_getcpu());
  code = shm::try_reserve(*thread_state_->writer, {demands_, count}, terms_of(is_keyed(), called), now_,
                          attempt_);
  if (code != shm::ResultCode::ok || first_asked_ == 0) return code;
  attempt_.grant.version = segment.records[demands_[first_asked_].quota].version();
  std::ranges::copy(std::span(attempt_.grant.tightest).subspan(1, asked_.size()),
                    attempt_.grant.tightest.begin());
  return code;
}

// For a refusal by the budget. What is left of that is given in the quota's own units.
void Reserving::blame_metered_quota(Refusal& refusal) const {
  const std::span<const shm::BoundDemand> named = demands().subspan(first_asked_);
  const std::size_t metered = std::ranges::find_if(named, is_on_credit) - named.begin();
  refusal.quota.assign(handle(metered).name);
  if (refusal.cause == Cause::none &&
      (refusal.status == Status::exhausted || refusal.status == Status::never_fits))
    refusal.cause = Cause::budget;
  const shm::u128 affordable =
      shm::u128{named[metered].amount} * refusal.available / std::max<std::uint64_t>(demands_[0].amount, 1);
  refusal.available = std::min<shm::u128>(affordable, grant().tightest[metered].remaining);
  for (std::size_t index = 0; index < named.size(); ++index) {
    const shm::Tightest& level = grant().tightest[index];
    refusal.limits.add(level.limit, index == metered ? refusal.available : level.remaining,
                       Time(std::chrono::milliseconds(level.resets_at_ms)));
  }
}

}  // namespace allot::detail
