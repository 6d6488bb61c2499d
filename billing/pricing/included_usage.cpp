#include "billing/pricing/included_usage.hpp"

#include <algorithm>

namespace allot::billing {

Decimal included_in(const Catalog& catalog, const ledger::Tenant& tenant, Period period) {
  const Calendar calendar = catalog.calendar_of(tenant.name(), &tenant);
  const absl::CivilDay first = calendar.first_day(period);
  const absl::CivilDay end = calendar.first_day(period + 1);
  Decimal by_days;
  for (absl::CivilDay day = first; day < end; ++day) {
    if (const Plan* const plan = catalog.plan_of(tenant.plan_on(day_number(day)))) by_days += plan->included;
  }
  return by_days.divided_by(end - first, catalog.currency_places);
}

Decimal lapsed_since_balance(const Catalog& catalog, const ledger::Tenant& tenant, absl::Time now) {
  const auto unseen =
      tenant.changes.begin() + std::min<std::ptrdiff_t>(tenant.balance.changes, std::ssize(tenant.changes));
  if (unseen == tenant.changes.begin()) return 0;
  const Calendar calendar = catalog.calendar_of(tenant.name(), &tenant);
  const Period then = calendar.period_at(absl::FromUnixMillis(tenant.balance.wall_ms));
  const Period present = std::max(then, calendar.period_at(now));
  if (present == then && std::none_of(unseen, tenant.changes.end(), ledger::starts_or_ends_plan)) return 0;

  const Decimal counted = included_in(catalog, {{tenant.changes.begin(), unseen}}, then);
  Decimal lapsed = counted - std::min({counted, included_in(catalog, tenant, then),
                                       included_in(catalog, tenant, present)});
  for (const Credit& credit : catalog.contract(tenant.name()).credits) {
    if (credit.through && then <= *credit.through && *credit.through < present) lapsed += credit.amount;
  }
  return lapsed;
}

}  // namespace allot::billing
