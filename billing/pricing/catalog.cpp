#include "billing/pricing/catalog.hpp"

#include <algorithm>

namespace allot::billing {
namespace {

// At least one, so that credit has a finite worth. Each new balance gives back the rest.
Decimal percent_paid(const Contract& contract) {
  return std::max(Decimal(100) - contract.discount_percent, Decimal(1));
}

}  // namespace

const Price* Meter::price_at(std::string_view tenant, absl::Time time, const Dimensions& of_usage) const {
  return find_price(tenant, [&](const Price& price) {
    return price.from <= time && time < price.until && price.matches(of_usage);
  });
}

std::string quota_for(std::string_view pattern, std::string_view tenant) {
  return std::string(pattern).replace(pattern.find(kTenantPart), kTenantPart.size(), tenant);
}

std::optional<std::string_view> tenant_in(std::string_view pattern, std::string_view quota_name) {
  if (pattern.empty()) return std::nullopt;
  const std::size_t at = pattern.find(kTenantPart);
  if (!quota_name.starts_with(pattern.substr(0, at))) return std::nullopt;
  std::string_view rest = quota_name.substr(at);
  const std::string_view tenant = rest.substr(0, rest.find('/'));
  rest.remove_prefix(tenant.size());
  const std::string_view suffix = pattern.substr(at + kTenantPart.size());
  if (tenant.empty() || !rest.starts_with(suffix)) return std::nullopt;
  if (rest.size() > suffix.size() && rest[suffix.size()] != '/') return std::nullopt;
  return tenant;
}

const Meter* Catalog::meter(std::string_view name) const {
  const auto found = meters.find(name);
  return found == meters.end() ? nullptr : &found->second;
}

const Contract& Catalog::contract(std::string_view tenant) const {
  static const Contract standard;
  const auto found = contracts.find(tenant);
  return found == contracts.end() ? standard : found->second;
}

Calendar Catalog::calendar_of(std::string_view name, const ledger::Tenant* known) const {
  Calendar calendar{contract(name).zone.value_or(zone)};
  if (known == nullptr) return calendar;
  // It was checked when it was set. A host that lacks it falls back on UTC.
  if (const std::string_view own = known->time_zone(); !own.empty())
    absl::LoadTimeZone(std::string(own), &calendar.zone);
  calendar.anchor_day = std::max<int>(known->anchor_day(), 1);
  return calendar;
}

const Plan* Catalog::plan_of(const ledger::TenantChanged* change) const {
  const auto found = change == nullptr ? plans.end() : plans.find(change->name);
  return found == plans.end() ? nullptr : &found->second;
}

Decimal Catalog::fees_since_balance(const ledger::Tenant& tenant, absl::Time now) const {
  const Calendar calendar = calendar_of(tenant.name(), &tenant);
  Period period = calendar.period_at(now);
  for (const ledger::TenantChanged& change : tenant.changes) {
    if (ledger::starts_or_ends_plan(change))
      period = std::min(period, calendar.period_of(day_numbered(change.day)));
  }
  Decimal fees;
  for (period = std::max(period, calendar.period_at(absl::FromUnixMillis(tenant.balance.wall_ms)));
       period < calendar.period_at(now); ++period) {
    Decimal highest;
    for (absl::CivilDay day = calendar.first_day(period), end = calendar.first_day(period + 1); day < end;
         ++day) {
      if (const Plan* const plan = plan_of(tenant.plan_on(day_number(day))))
        highest = std::max(highest, plan->fee);
    }
    fees += highest;
  }
  return fees;
}

absl::Time Catalog::next_price_change(absl::Time after) const {
  const auto next = std::ranges::upper_bound(price_changes, after);
  return next == price_changes.end() ? absl::InfiniteFuture() : *next;
}

Decimal Catalog::in_budget_units(const Decimal& money) const { return money.shifted(budget_places()); }

Decimal Catalog::as_money(const Decimal& units) const { return units.shifted(-budget_places()); }

Decimal Catalog::before_discount(std::string_view tenant, const Decimal& credit) const {
  return (credit * 100).divided_by(percent_paid(contract(tenant)), budget_places());
}

Decimal Catalog::after_discount(std::string_view tenant, const Decimal& usage) const {
  return (usage * percent_paid(contract(tenant))).divided_by(100, budget_places());
}

int places_of_currency(std::string_view code) {
  const auto among = [&](std::string_view codes) { return codes.find(code) != std::string_view::npos; };
  if (among("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF")) return 0;
  if (among("BHD IQD JOD KWD LYD OMR TND")) return 3;
  return among("CLF UYW") ? 4 : 2;
}

}  // namespace allot::billing
