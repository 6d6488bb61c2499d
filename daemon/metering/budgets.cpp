#include "daemon/metering/budgets.hpp"

#include "daemon/clock/wall_clock.hpp"
#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/metering/billing_state.hpp"
#include "daemon/metering/missing_plans.hpp"

namespace allot::metering {
namespace {

constexpr std::chrono::milliseconds kReviewingPerTick(150);
constexpr absl::Duration kBusyReviewEvery = absl::Minutes(1);
constexpr absl::Duration kOtherHostsLookEvery = absl::Milliseconds(200);
constexpr std::size_t kSweptAtOnce = 1000;

}  // namespace

void Budgets::follow(const billing::Catalog& catalog) {
  has_budget_ = !catalog.budget.empty();
  has_prepaid_ = std::ranges::any_of(catalog.plans, [](const auto& plan) { return plan.second.prepaid; });
  trues_up_ = false;
  for (const auto& [name, meter] : catalog.meters) {
    for (const auto& [tenant, prices] : meter.prices) {
      for (const billing::Price& price : prices)
        trues_up_ |= has_budget_ && !is_charged_as_it_comes(meter, &price);
    }
  }
  for (auto& [tenant, watch] : watches_) {
    watch.tiers.forget_room();
    watch.earlier.clear();
  }
  if (has_budget_) swept_to_.emplace();
  const std::int64_t prices_ms = billing_state_.settings().price_changes.last_ms;
  if (std::exchange(prices_ms_, prices_ms) != prices_ms)
    usage_awaited_until_ = Clock::now() + kUsageAwaitedFor;
}

void Budgets::on_usage(std::string_view tenant, const billing::Price* price, std::uint64_t amount) {
  if (!trues_up_ && !has_prepaid_) return;
  const bool needs_true_up = trues_up_ && (price == nullptr || !price->is_flat());
  if (needs_true_up) billing_state_.send_sums_of(tenant);
  const auto watch = watches_.find(tenant);
  // The less credit there is, the fewer lump sums it can reach.
  if (watch != watches_.end() && watch->second.withheld.value_or(0).sign() != 0)
    return void(urgent_.add(tenant));
  if (needs_true_up && (price == nullptr || watch == watches_.end() || !watch->second.tiers.has_settled() ||
                        !watch->second.tiers.count(*price, amount)))
    return void(urgent_.add(tenant));
  // Each commit is rounded up, and those fractions go back.
  if (watch != watches_.end()) look_by(watch->first, wall_clock::now() + kBusyReviewEvery);
}

const TiersReached* Budgets::on_other_hosts_usage(const std::string& tenant, const NewUsage& usage) {
  Watch& watch = watches_[tenant];
  bool is_plain = watch.withheld.value_or(0).sign() == 0;
  Decimal cost;
  for (const auto& [price, amount] : usage.uses) {
    const std::optional<Decimal> unit_price = price ? watch.tiers.count(*price, amount) : std::nullopt;
    is_plain &= unit_price.has_value();
    cost += unit_price.value_or(0) * static_cast<std::int64_t>(amount);
  }
  const Decimal excess = usage.charged - billing_state_.catalog().in_budget_units(cost).floor();
  if (is_plain && excess.sign() >= 0 && excess <= static_cast<std::int64_t>(usage.commits) + 1) {
    look_by(tenant, wall_clock::now() + kBusyReviewEvery);
    return nullptr;
  }
  urgent_.add(tenant);
  // A tier can fall back, and one call at its price could then pass the tenant's credit.
  const bool tells =
      !watch.tiers.reached().units.empty() && !is_ever_prepaid(billing_state_.catalog().tenant(tenant).get());
  return tells ? &watch.tiers.reached() : nullptr;
}

void Budgets::on_billing_hosts_tiers(const std::string& tenant, TiersReached tiers) {
  watches_[tenant].tiers.hear(std::move(tiers));
  urgent_.add(tenant);
}

// A large batch must not keep a tier's true-up waiting.
void Budgets::on_change(const std::string& tenant) {
  // A new calendar may have moved its usage.
  if (const auto watch = watches_.find(tenant); watch != watches_.end()) {
    watch->second.tiers.hear({});
    watch->second.earlier.clear();
  }
  look_soon(tenant, urgent_.size() < kSweptAtOnce);
}

void Budgets::look_soon(const std::string& tenant, bool is_urgent) {
  is_urgent ? urgent_.add(tenant) : void(later_.insert(tenant));
}

void Budgets::look_by(const std::string& tenant, absl::Time time) {
  Watch& watch = watches_[tenant];
  if (time >= watch.next) return;
  timers_.erase({watch.next, tenant});
  timers_.emplace(watch.next = time, tenant);
}

std::optional<std::string> Budgets::next_due() {
  if (!urgent_.empty()) return urgent_.take();
  if (!timers_.empty() && timers_.begin()->first <= wall_clock::now())
    return timers_.extract(timers_.begin()).value().second;
  if (later_.empty() && swept_to_) {
    const std::vector<std::string> page = billing_state_.tenants(*swept_to_, kSweptAtOnce);
    later_.insert(page.begin(), page.end());
    swept_to_ = page.empty() ? std::nullopt : std::optional(page.back());
  }
  return later_.empty() ? std::nullopt : std::optional(later_.extract(later_.begin()).value());
}

void Budgets::follow_placement() {
  const Placement placement = billing_state_.placement("");
  if (in_fleet_ == placement.in_fleet && all_have_sent_ == placement.all_have_sent) return;
  billing_state_.projection().catch_up();
  if (placement.in_fleet && placement.all_have_sent) billing_state_.link().ask_pools_again();
  std::tie(in_fleet_, all_have_sent_) = std::tie(placement.in_fleet, placement.all_have_sent);
  swept_to_.emplace();
}

void Budgets::run() {
  const bool has_deferred = std::exchange(awaits_pools_, false);
  // Or a host with only its own part of the usage would make true-ups and balances.
  if (!billing_state_.is_placed()) return;
  billing::Projection& projection = billing_state_.projection();
  if (!has_budget_) {
    urgent_ = {};
    later_.clear();
    projection.take_changed();
    return;
  }
  follow_placement();
  if (has_prepaid_ || in_fleet_ || has_deferred) {
    for (const std::string& tenant : billing_state_.link().take_awaited_reviews()) {
      watches_.try_emplace(tenant);
      urgent_.add(tenant);
    }
  }
  if (trues_up_ || has_prepaid_ || swept_to_ || !urgent_.empty() || !later_.empty()) projection.catch_up();
  // A roll-up changes every busy tenant, and is no news to any.
  std::set<std::string> changed = projection.take_changed();
  for (const std::string& tenant : changed) look_soon(tenant, changed.size() < kSweptAtOnce);
  std::vector<Review> reviews;
  std::vector<ledger::BalanceSet> used;
  for (const Clock::time_point end = Clock::now() + kReviewingPerTick; Clock::now() < end;) {
    const std::optional<std::string> tenant = next_due();
    if (!tenant) break;
    const ledger::TenantPtr known = billing_state_.catalog().tenant(*tenant);
    if (in_fleet_ && may_open_a_balance(known.get()) && projection.has_facts_of(*tenant))
      used.push_back({*tenant});
    if (trues_up_ || swept_to_ || watches_.contains(*tenant) || is_ever_prepaid(known.get()) ||
        (known && has_new_calendar(billing_state_.catalog(), *known, wall_clock::now())))
      reviews.push_back(prepare(*tenant));
  }
  try {
    if (!used.empty()) billing_state_.link().set_balances(used);
    finish(reviews);
  } catch (const std::exception&) {
    for (const ledger::BalanceSet& balance : used) later_.insert(balance.tenant);
    for (const Review& review : reviews) urgent_.add(review.update.tenant);
    throw;
  }
}

Decimal Budgets::review(const std::string& tenant) {
  if (!has_budget_) return 0;
  follow_placement();
  std::vector<Review> reviews{prepare(tenant)};
  return finish(reviews).front();
}

// Whether a fleet's host could take it for a new prepaid tenant, now or when it signs up.
bool Budgets::may_open_a_balance(const ledger::Tenant* tenant) const {
  return tenant == nullptr ||
         (tenant->balance.sequence == 0 &&
          (is_ever_prepaid(tenant) || std::ranges::none_of(tenant->changes, ledger::sets_terms)));
}

bool Budgets::is_ever_prepaid(const ledger::Tenant* tenant) const {
  return tenant != nullptr && std::ranges::any_of(tenant->changes, [&](const ledger::TenantChanged& change) {
           const billing::Plan* const plan =
               ledger::starts_or_ends_plan(change) ? billing_state_.catalog().plan_of(&change) : nullptr;
           return plan != nullptr && plan->prepaid;
         });
}

// Their usage was charged at the old prices, and they send it when they take up the new.
bool Budgets::awaits_other_hosts(const ledger::Tenant& tenant) const {
  const config::MeteringSettings& settings = billing_state_.settings();
  if (Clock::now() >= usage_awaited_until_ || !is_ever_prepaid(&tenant) ||
      settings.rules->balance_stands(tenant, settings.price_changes))
    return false;
  if (billing_state_.placement(tenant.name()).prices_ms < prices_ms_) return true;
  billing_state_.projection().catch_up();
  return false;
}

Budgets::Review Budgets::prepare(const std::string& tenant) {
  const billing::Catalog& catalog = billing_state_.catalog();
  const ledger::TenantPtr known = catalog.tenant(tenant);
  const bool is_early = known && awaits_other_hosts(*known);
  billing::TenantAccount account = billing_state_.account(tenant);
  account.use_former_prices();
  const billing::Period period = account.present_period();
  Review review{.update = {tenant}, .record = account.record(), .time = account.now()};
  if (const auto watch = watches_.find(tenant); watch != watches_.end())
    timers_.erase({std::exchange(watch->second.next, absl::InfiniteFuture()), tenant});
  ChargedByPeriod charged = account.projection().charged(tenant);
  for (const billing::PendingUsage& usage : account.usage().pending())
    charged[usage.hour.period()] += usage.charged;
  const bool has_usage = !account.usage().pending().empty() || account.projection().has_facts_of(tenant);
  for (const auto& [each, sum] : charged) review.charged += each <= period ? sum.units : 0;

  // Only the billing host has all of a tenant's usage. The others go by their own, or by what it tells them.
  const bool bills_here = billing_state_.placement(tenant).elsewhere.empty();
  if (!billing_state_.is_placed() || (trues_up_ && billing_state_.incoming_sums().are_awaited())) {
    look_by(tenant, review.time + kOtherHostsLookEvery);
    return review;
  }
  // It is looked at again when they have.
  if (bills_here && !all_have_sent_) return review;
  const billing::Invoice usage{.lines = account.usage_in(period, kExactPlaces)};
  review.update.tiers = note_tiers(account, usage.lines);
  review.update.is_billed_elsewhere = !bills_here;
  if (bills_here) {
    EarlierTrueUps earlier =
        watches_.contains(tenant) ? std::move(watches_[tenant].earlier) : EarlierTrueUps();
    review.update.true_up = true_up_of(account, usage, std::move(charged), earlier);
    if (!earlier.empty()) watches_[tenant].earlier = std::move(earlier);
    review.update.true_up->prices_ms = prices_ms_;
    review.update.true_up->has_usage = has_usage;
    // Usage that was given a day in another zone may belong to the next period.
    if (review.update.true_up->moved) look_by(tenant, account.end_of(period));
  }
  if (!bills_here || !is_ever_prepaid(review.record.get())) return review;
  if (is_early) {
    look_by(tenant, review.time + kOtherHostsLookEvery);
    return review;
  }
  // A balance would tell the hosts that have the plan that its fee is paid.
  if (has_had_a_missing_plan(catalog, *review.record) && open_fee_of_missing_plan(account)) return review;
  review.credit = account.credit(usage.lines);
  review.balance = review.record->balance;
  note_lump_sums(account, usage.lines, review);
  look_by(tenant, account.end_of(period));
  for (const billing::CreditBalance& credit : review.credit->credits) {
    if (credit.expires > review.time) look_by(tenant, credit.expires);
  }
  return review;
}

TiersReached Budgets::note_tiers(const billing::TenantAccount& account,
                                 const std::vector<billing::Line>& lines) {
  const auto is_tiered = [](const billing::Line& line) { return line.price && !line.price->is_flat(); };
  if (!watches_.contains(account.tenant()) && std::ranges::none_of(lines, is_tiered)) return {};
  TierWatch& watch = watches_[account.tenant()].tiers;
  watch.note(account, lines, is_ever_prepaid(account.record().get()));
  // The next period starts from the first tier.
  if (!watch.reached().units.empty()) look_by(account.tenant(), account.end_of(account.present_period()));
  return watch.reached();
}

std::vector<Decimal> Budgets::finish(std::vector<Review>& reviews) {
  if (reviews.empty()) return {};
  std::vector<std::string> tenants(reviews.size());
  std::ranges::transform(reviews, tenants.begin(), [](const Review& review) { return review.update.tenant; });
  billing_state_.incoming_sums().store(tenants);
  withhold_more(reviews);
  std::vector<BudgetUpdate> updates(reviews.size());
  std::ranges::transform(reviews, updates.begin(), &Review::update);
  const std::vector<BudgetFigures> figures = billing_state_.link().update_budgets(updates);
  std::vector<Decimal> charged;
  std::vector<ledger::BalanceSet> balances;
  for (std::size_t index = 0; index < reviews.size(); ++index) {
    const Review& review = reviews[index];
    charged.push_back(review.charged + figures[index].trued_up);
    awaits_pools_ |= figures[index].is_deferred;
    // A budget has had less if it was renamed or freed, or if usage is still on its way there.
    const Decimal spent = static_cast<std::int64_t>(figures[index].ever_spent);
    const bool is_short =
        !billing_state_.placement(review.update.tenant).in_fleet && spent < charged.back().floor();
    if (is_short) charged.back() = spent;
    std::optional<ledger::BalanceSet> balance =
        review.credit && !figures[index].is_deferred ? balance_after(review, charged.back()) : std::nullopt;
    if (balance && is_short) look_by(review.update.tenant, review.time + absl::Seconds(1));
    if (balance) balances.push_back(std::move(*balance));
  }
  if (!balances.empty()) billing_state_.link().set_balances(balances);
  for (const Review& review : reviews) {
    if (review.credit) watches_[review.update.tenant].withheld = review.withheld;
  }
  return charged;
}

}  // namespace allot::metering
