#include "daemon/metering/budgets.hpp"

#include "billing/pricing/included_usage.hpp"
#include "billing/pricing/lump_sums.hpp"
#include "billing/pricing/price_name.hpp"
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
const billing::Price kNoCharge{.tiers = {billing::Tier()}};

// By the clock, so that a billing host that was restored from a backup uses no number twice.
std::uint64_t sequence_after(const ledger::BalanceSet& old, absl::Time now) {
  return std::max(old.sequence + 1, static_cast<std::uint64_t>(absl::ToUnixMillis(now)));
}

// Those that the tenant's calls may be charged by in what is left of the period, whose usage `lines` has.
std::vector<billing::PriceInUse> prices_ahead(const billing::TenantAccount& account, billing::Period period,
                                              const std::vector<billing::Line>& lines, bool in_fleet) {
  const billing::Catalog& catalog = account.catalog();
  const absl::Time start = std::max(account.now(), account.calendar().start(period));
  const absl::Time end = account.end_of(period);
  std::map<std::string, billing::PriceInUse> used;
  for (const billing::Line& line : lines) {
    if (!line.series.is_additive()) continue;
    billing::PriceInUse& use =
        used[billing::tier_key({.meter = line.series.meter, .where = line.dimensions})];
    use.quantity = line.period_quantity;
    use.lines.push_back(
        {line.price ? &*line.price : nullptr, {line.starts_after, line.starts_after + line.after.quantity}});
  }
  std::vector<billing::PriceInUse> found;
  for (const auto& [name, meter] : catalog.meters) {
    if (meter.aggregation != billing::kSum) continue;
    const auto ever_wins = [&, &meter = meter](const billing::Price* price,
                                               const billing::Dimensions& where) {
      for (absl::Time time = start; time < end; time = catalog.next_price_change(time)) {
        if (meter.price_at(account.tenant(), time, where) == price) return true;
      }
      return false;
    };
    // Free units count towards the tier of an earlier volume price.
    if (meter.free && ever_wins(nullptr, {})) {
      const billing::PriceInUse& use = used[billing::tier_key({.meter = name})];
      found.push_back({&kNoCharge, use.quantity, false, use.lines});
    }
    for (const std::string& owner : {account.tenant(), std::string()}) {
      const auto prices = meter.prices.find(owner);
      if (prices == meter.prices.end()) continue;
      for (const billing::Price& price : prices->second) {
        const billing::PriceInUse& use = used[billing::tier_key(price)];
        if (ever_wins(&price, price.where))
          found.push_back({&price, use.quantity, use.quantity < 1 && !in_fleet, use.lines});
      }
    }
  }
  return found;
}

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
    return void(urgent_.emplace(tenant));
  if (needs_true_up && (price == nullptr || watch == watches_.end() || !watch->second.tiers.has_settled() ||
                        !watch->second.tiers.count(*price, amount)))
    return void(urgent_.emplace(tenant));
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
  urgent_.insert(tenant);
  // A tier can fall back, and one call at its price could then pass the tenant's credit.
  const bool tells =
      !watch.tiers.reached().units.empty() && !is_ever_prepaid(billing_state_.catalog().tenant(tenant).get());
  return tells ? &watch.tiers.reached() : nullptr;
}

void Budgets::on_billing_hosts_tiers(const std::string& tenant, TiersReached tiers) {
  watches_[tenant].tiers.hear(std::move(tiers));
  urgent_.insert(tenant);
}

// A large batch must not keep a tier's true-up waiting.
void Budgets::on_change(const std::string& tenant) {
  // A new calendar may have moved its usage.
  if (const auto watch = watches_.find(tenant); watch != watches_.end()) {
    watch->second.tiers.hear({});
    watch->second.earlier.clear();
  }
  (urgent_.size() < kSweptAtOnce ? urgent_ : later_).insert(tenant);
}

void Budgets::look_by(const std::string& tenant, absl::Time time) {
  Watch& watch = watches_[tenant];
  if (time >= watch.next) return;
  timers_.erase({watch.next, tenant});
  timers_.emplace(watch.next = time, tenant);
}

std::optional<std::string> Budgets::next_due() {
  if (!urgent_.empty()) {
    const auto next = urgent_.upper_bound(last_urgent_);
    return last_urgent_ = urgent_.extract(next != urgent_.end() ? next : urgent_.begin()).value();
  }
  if (!timers_.empty() && timers_.begin()->first <= wall_clock::now())
    return timers_.extract(timers_.begin()).value().second;
  if (later_.empty() && swept_to_) {
    const std::vector<std::string> page = billing_state_.tenants(*swept_to_, kSweptAtOnce);
    later_.insert(page.begin(), page.end());
    swept_to_ = page.empty() ? std::nullopt : std::optional(page.back());
  }
  return later_.empty() ? std::nullopt : std::optional(later_.extract(later_.begin()).value());
}

void Budgets::run() {
  // Or a host with only its own part of the usage would make true-ups and balances.
  if (!billing_state_.is_placed()) return;
  billing::Projection& projection = billing_state_.projection();
  if (!has_budget_) {
    urgent_.clear();
    later_.clear();
    projection.take_changed();
    return;
  }
  if (const bool in_fleet = billing_state_.placement("").in_fleet;
      std::exchange(in_fleet_, in_fleet) != in_fleet)
    swept_to_.emplace();
  if (has_prepaid_) {
    for (const std::string& tenant : billing_state_.link().take_awaited_balances()) urgent_.insert(tenant);
  }
  if (trues_up_ || has_prepaid_ || swept_to_ || !urgent_.empty() || !later_.empty()) projection.catch_up();
  // A roll-up changes every busy tenant, and is no news to any.
  std::set<std::string> changed = projection.take_changed();
  for (const std::string& tenant : changed) (changed.size() < kSweptAtOnce ? urgent_ : later_).insert(tenant);
  std::vector<Review> reviews;
  std::vector<ledger::BalanceSet> used;
  for (const Clock::time_point end = Clock::now() + kReviewingPerTick; Clock::now() < end;) {
    const std::optional<std::string> tenant = next_due();
    if (!tenant) break;
    const ledger::TenantPtr known = billing_state_.catalog().tenant(*tenant);
    if (in_fleet_ && may_open_a_balance(known.get()) && projection.has_facts_of(*tenant))
      used.push_back({*tenant});
    if (trues_up_ || swept_to_ || is_ever_prepaid(known.get()) ||
        (known && has_new_calendar(billing_state_.catalog(), *known, wall_clock::now())))
      reviews.push_back(prepare(*tenant));
  }
  try {
    if (!used.empty()) billing_state_.link().set_balances(used);
    finish(reviews);
  } catch (const std::exception&) {
    for (const ledger::BalanceSet& balance : used) later_.insert(balance.tenant);
    for (const Review& review : reviews) urgent_.insert(review.update.tenant);
    throw;
  }
}

Decimal Budgets::review(const std::string& tenant) {
  if (!has_budget_) return 0;
  std::vector<Review> reviews{prepare(tenant)};
  return finish(reviews).front();
}

// Whether a fleet's host could take it for a new prepaid tenant, now or when it signs up.
bool Budgets::may_open_a_balance(const ledger::Tenant* tenant) const {
  const auto is_top_up = [](const auto& change) { return change.action == ledger::TenantAction::credit; };
  return tenant == nullptr || (tenant->balance.sequence == 0 &&
                               (is_ever_prepaid(tenant) || std::ranges::all_of(tenant->changes, is_top_up)));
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
  for (const auto& [each, sum] : charged) review.charged += each <= period ? sum.units : 0;

  // Only the billing host has all of a tenant's usage. The others go by their own, or by what it tells them.
  const bool bills_here = billing_state_.placement(tenant).elsewhere.empty();
  if (!billing_state_.is_placed()) return review;
  const billing::Invoice usage{.lines = account.usage_in(period, kExactPlaces)};
  review.update.tiers = note_tiers(account, usage.lines);
  review.update.is_billed_elsewhere = !bills_here;
  if (bills_here) {
    EarlierTrueUps earlier =
        watches_.contains(tenant) ? std::move(watches_[tenant].earlier) : EarlierTrueUps();
    review.update.true_up = true_up_of(account, usage, std::move(charged), earlier);
    if (!earlier.empty()) watches_[tenant].earlier = std::move(earlier);
    review.update.true_up->prices_ms = prices_ms_;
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

void Budgets::note_lump_sums(billing::TenantAccount& account, const std::vector<billing::Line>& lines,
                             Review& review) {
  const billing::Catalog& catalog = account.catalog();
  const std::optional<Decimal> known = watches_[account.tenant()].withheld;
  review.withheld_before = known.value_or(0);
  // A volume price that has left the config still bills the usage that it had.
  const bool config_has_them = billing_state_.settings().rules->meets_lump_sums(account.tenant());
  const auto has_them = [](const billing::Line& line) {
    return line.price && billing::has_lump_sums(*line.price);
  };
  if (!config_has_them && std::ranges::none_of(lines, has_them)) return;
  const bool in_fleet = billing_state_.placement(account.tenant()).in_fleet;
  const billing::Period period = account.present_period();
  std::vector<billing::PriceInUse> prices = prices_ahead(account, period, lines, in_fleet);
  if (!known) review.withheld_before = -catalog.in_budget_units(billing::most_above_credit(prices)).ceiling();
  review.sells_only_packages = billing::most_above_credit(prices).sign() > 0;
  Decimal fee;  // that is about to fall due, with what lapses then
  if (config::covered_by_balance(account.calendar(), absl::ToUnixMillis(review.time)) > period) {
    const ledger::Tenant renewed{review.record->changes,
                                 {.changes = static_cast<std::uint32_t>(review.record->changes.size()),
                                  .wall_ms = absl::ToUnixMillis(review.time)}};
    fee = catalog.fees_since_balance(renewed, account.end_of(period)) +
          billing::lapsed_since_balance(catalog, renewed, account.end_of(period));
    std::ranges::copy(prices_ahead(account, period + 1, {}, in_fleet), std::back_inserter(prices));
  } else {
    look_by(account.tenant(), account.end_of(period) - config::kLumpSumsLookAhead);
  }
  // A fee or an expiry takes effect with no review, and where only packages are sold, less credit may need
  // more withheld.
  const auto withheld_of = [&](const Decimal& credit) {
    const auto of = [&](const Decimal& left) {
      return catalog.in_budget_units(left - billing::spendable(left, prices, catalog.budget_places()));
    };
    return fee.sign() == 0 ? of(credit) : std::max(of(credit), of(std::max(credit - fee, Decimal())));
  };
  Decimal credit = review.credit->unused_included + std::max(review.credit->balance, Decimal());
  review.withheld = withheld_of(credit);
  for (const billing::CreditBalance& each : review.credit->credits) {
    if (each.expires <= review.time || each.expires == absl::InfiniteFuture()) continue;
    credit = std::max(credit - each.left, Decimal());
    review.withheld = std::max(review.withheld, withheld_of(credit));
  }
  // The rest of a package is not paid for while anything is owed.
  if (review.credit->balance.sign() < 0) review.withheld = std::max(review.withheld, Decimal());
  // The engine goes by the config, and will count the next top-up at once, whatever that brings within reach.
  if (!config_has_them)
    review.withheld_of_top_ups = std::max(withheld_of(INT64_MAX) - review.withheld, Decimal());
}

// Before a true-up gives back what calls have held of the same lump sums, or their prices stop holding it.
void Budgets::withhold_more(std::vector<Review>& reviews) {
  std::vector<ledger::BalanceSet> balances;
  for (Review& review : reviews) {
    const std::int64_t more = (review.withheld - review.withheld_before).ceiling().saturated_whole();
    if (more <= 0 || review.balance.sequence == 0) continue;
    review.balance.sequence = sequence_after(review.balance, review.time);
    review.balance.correction -= more;
    review.balance.floor = std::max<std::int64_t>(review.balance.floor - more, 0);
    balances.push_back(review.balance);
  }
  if (!balances.empty()) billing_state_.link().set_balances(balances);
}

std::vector<Decimal> Budgets::finish(std::vector<Review>& reviews) {
  if (reviews.empty()) return {};
  std::vector<std::string> tenants(reviews.size());
  std::ranges::transform(reviews, tenants.begin(), [](const Review& review) { return review.update.tenant; });
  billing_state_.store_sums_of(tenants);
  withhold_more(reviews);
  std::vector<BudgetUpdate> updates(reviews.size());
  std::ranges::transform(reviews, updates.begin(), &Review::update);
  const std::vector<BudgetFigures> figures = billing_state_.link().update_budgets(updates);
  std::vector<Decimal> charged;
  std::vector<ledger::BalanceSet> balances;
  for (std::size_t index = 0; index < reviews.size(); ++index) {
    const Review& review = reviews[index];
    charged.push_back(review.charged + figures[index].trued_up);
    // A budget has had less if it was renamed or freed, or if usage is still on its way there.
    const Decimal spent = static_cast<std::int64_t>(figures[index].ever_spent);
    const bool is_short =
        !billing_state_.placement(review.update.tenant).in_fleet && spent < charged.back().floor();
    if (is_short) charged.back() = spent;
    std::optional<ledger::BalanceSet> balance =
        review.credit ? balance_after(review, charged.back()) : std::nullopt;
    if (balance && is_short) look_by(review.update.tenant, review.time + absl::Seconds(1));
    if (balance) balances.push_back(std::move(*balance));
  }
  if (!balances.empty()) billing_state_.link().set_balances(balances);
  for (const Review& review : reviews) {
    if (review.credit) watches_[review.update.tenant].withheld = review.withheld;
  }
  return charged;
}

// Usage moves what was charged and what is left alike, so this seldom changes.
std::optional<ledger::BalanceSet> Budgets::balance_after(const Review& review, const Decimal& charged) const {
  const billing::Catalog& catalog = billing_state_.catalog();
  const ledger::Tenant& tenant = *review.record;
  const ledger::BalanceSet& old = review.balance;
  const std::int64_t now_ms = absl::ToUnixMillis(review.time);
  const Decimal included =
      charged + catalog.in_budget_units(review.credit->unused_included) - review.withheld;
  const Decimal all = included + catalog.in_budget_units(review.credit->balance);
  Decimal correction = all - review.withheld_of_top_ups;
  bool is_outdated = catalog.fees_since_balance(tenant, review.time).sign() > 0 ||
                     billing::lapsed_since_balance(catalog, tenant, review.time).sign() > 0 ||
                     review.withheld != review.withheld_before;
  const config::MeteringSettings& settings = billing_state_.settings();
  const ledger::Hash basis =
      settings.rules->basis_of(tenant, tenant.changes.size(), settings.price_changes,
                               review.sells_only_packages || review.credit->has_unlisted_usage);
  is_outdated |= old.basis != basis;
  const bool has_lump_sums = settings.rules->meets_lump_sums(tenant.name());
  const billing::Calendar calendar = catalog.calendar_of(tenant.name(), &tenant);
  is_outdated |= has_lump_sums && config::covered_by_balance(calendar, old.wall_ms) <
                                      config::covered_by_balance(calendar, now_ms);
  for (const ledger::TenantChanged& change : tenant.changes) {
    correction += -change.amount;
    is_outdated |= config::has_expired_since_balance(tenant, change, now_ms) ||
                   (has_lump_sums && change.amount != 0 && change.number >= old.changes);
  }
  // The floor stands whatever is owed or topped up.
  Decimal floor = review.withheld_of_top_ups.sign() > 0 ? all : 0;
  if (review.credit->balance.sign() < 0) floor = review.credit->unused_included.sign() > 0 ? included : 0;
  ledger::BalanceSet balance{tenant.name(),
                             sequence_after(old, review.time),
                             correction.rounded(0).saturated_whole(),
                             floor.rounded(0).saturated_whole(),
                             static_cast<std::uint32_t>(tenant.changes.size()),
                             now_ms,
                             basis};
  // The fractions that commits were rounded up by are given back a cent at a time.
  const auto stays = [&](std::int64_t was, std::int64_t is) {
    return was <= is && Decimal(is - was) < Decimal(1).shifted(text::kBudgetExtraPlaces);
  };
  if (!is_outdated && stays(old.correction, balance.correction) && stays(old.floor, balance.floor))
    return std::nullopt;
  return balance;
}

}  // namespace allot::metering
