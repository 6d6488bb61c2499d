// The part of Budgets that works out a prepaid tenant's balance, and what is withheld from it for lump sums.
#include "billing/pricing/included_usage.hpp"
#include "billing/pricing/lump_sums.hpp"
#include "billing/pricing/price_name.hpp"
#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/metering/billing_state.hpp"

namespace allot::metering {
namespace {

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
  const auto worth_of = [&](const Decimal& money) {
    return catalog.before_discount(account.tenant(), money);
  };
  Decimal fee;  // that is about to fall due, with what lapses then
  if (config::covered_by_balance(account.calendar(), absl::ToUnixMillis(review.time)) > period) {
    const ledger::Tenant renewed{review.record->changes,
                                 {.changes = static_cast<std::uint32_t>(review.record->changes.size()),
                                  .wall_ms = absl::ToUnixMillis(review.time)}};
    fee = worth_of(catalog.fees_since_balance(renewed, account.end_of(period)) +
                   billing::lapsed_since_balance(catalog, renewed, account.end_of(period)));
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
  Decimal credit = review.credit->unused_included + worth_of(std::max(review.credit->balance, Decimal()));
  review.withheld = withheld_of(credit);
  for (const billing::CreditBalance& each : review.credit->credits) {
    if (each.expires <= review.time || each.expires == absl::InfiniteFuture()) continue;
    credit = std::max(credit - worth_of(each.left), Decimal());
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

// Usage moves what was charged and what is left alike, so this seldom changes.
std::optional<ledger::BalanceSet> Budgets::balance_after(const Review& review, const Decimal& charged) const {
  const billing::Catalog& catalog = billing_state_.catalog();
  const ledger::Tenant& tenant = *review.record;
  const ledger::BalanceSet& old = review.balance;
  const std::int64_t now_ms = absl::ToUnixMillis(review.time);
  const Decimal included =
      charged + catalog.in_budget_units(review.credit->unused_included) - review.withheld;
  const Decimal all =
      included + catalog.in_budget_units(catalog.before_discount(tenant.name(), review.credit->balance));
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
