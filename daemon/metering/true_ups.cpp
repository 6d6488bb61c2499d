#include "daemon/metering/true_ups.hpp"

#include <algorithm>

namespace allot::metering {
namespace {

// Where all was charged as it came, only a change of prices leaves more than the commits' rounding.
std::int64_t difference_of(const billing::Catalog& catalog, const billing::Invoice& usage,
                           const billing::Projection::Charged& charged) {
  const Decimal cost = catalog.in_budget_units(usage.total());
  bool is_exact = true;
  Decimal fractional;  // units whose price is not whole
  for (const billing::Line& line : usage.lines) {
    const billing::Meter* const meter = catalog.meter(line.series.meter);
    is_exact &= meter == nullptr || is_charged_as_it_comes(*meter, line.price ? &*line.price : nullptr);
    const Decimal unit = line.price ? catalog.in_budget_units(line.price->tiers[0].unit_price) : 0;
    if (unit != unit.floor()) fractional += line.after.quantity;
  }
  // Less than one for each commit, and a billionth for each unit, since a price's record has no more places.
  const Decimal rounding = std::min(fractional, fractional.shifted(-9) + charged.commits);
  if (is_exact && cost <= charged.units && charged.units - cost <= rounding) return 0;
  return (cost.ceiling() - charged.units.floor()).saturated_whole();
}

}  // namespace

bool is_charged_as_it_comes(const billing::Meter& meter, const billing::Price* price) {
  return meter.quota.empty() && billing::Series{.aggregation = meter.aggregation}.is_additive() &&
         (price == nullptr || price->is_flat());
}

billing::TrueUp true_up_of(billing::TenantAccount& account, const billing::Invoice& usage,
                           const billing::Projection::Charged& charged) {
  const billing::Period period = account.present_period();
  billing::TrueUp due{difference_of(account.catalog(), usage, charged), billing::to_text(period),
                      absl::ToUnixMillis(account.end_of(period))};
  if (!account.record()) return due;
  absl::Time changed_at = absl::InfinitePast();
  for (const ledger::TenantChanged& change : account.record()->changes) {
    if (!ledger::changes_calendar(change)) continue;
    ++due.calendar_changes;
    changed_at = absl::FromUnixMillis(change.wall_ms);
  }
  if (changed_at <= account.calendar().start(period)) return due;
  account.usage().each_row(period, [&](const billing::Projection::UsageRow& row) {
    due.has_moved_usage |= absl::FromUnixNanos(row.times.first_ns) < changed_at;
  });
  return due;
}

}  // namespace allot::metering
