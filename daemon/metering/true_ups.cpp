#include "daemon/metering/true_ups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

namespace allot::metering {
namespace {

using billing::UsageRow;

// A fact keeps the day that it was given, which another zone's clock may have yet to reach.
constexpr absl::Duration kMostBetweenZones = absl::Hours(48);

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

absl::Time last_calendar_change(const ledger::Tenant& tenant) {
  const auto last = std::find_if(tenant.changes.rbegin(), tenant.changes.rend(), ledger::changes_calendar);
  return last == tenant.changes.rend() ? absl::InfinitePast() : absl::FromUnixMillis(last->wall_ms);
}

struct MonthlyWindow {
  absl::Time start = absl::InfinitePast();
  std::string name;
  bool is_truncated = false;
  std::uint64_t calendar_changes = 0;  // up to now
};

// The engine turns a window at its end, and truncates it where a new calendar's period starts later.
MonthlyWindow open_window(const billing::TenantAccount& account) {
  MonthlyWindow window;
  billing::Calendar calendar = account.catalog().calendar_of(account.tenant(), nullptr);
  const auto look_at = [&](absl::Time time, bool truncates) {
    const billing::Period period = calendar.period_at(time);
    if (calendar.start(period) <= window.start) return;
    window = {calendar.start(period), fmt::format("{}.{}", billing::to_text(period), window.calendar_changes),
              truncates, window.calendar_changes};
  };
  ledger::Tenant so_far;
  for (const ledger::TenantChanged& change :
       account.record() ? std::span(account.record()->changes) : std::span<const ledger::TenantChanged>()) {
    if (!ledger::changes_calendar(change)) continue;
    look_at(absl::FromUnixMillis(change.wall_ms), false);
    so_far.changes.push_back(change);
    calendar = account.catalog().calendar_of(account.tenant(), &so_far);
    ++window.calendar_changes;
    look_at(absl::FromUnixMillis(change.wall_ms), true);
  }
  calendar = account.calendar();
  look_at(account.now(), false);
  return window;
}

std::optional<billing::MovedUsage> moved_usage(billing::TenantAccount& account, const MonthlyWindow& window,
                                               const ChargedByPeriod& charged) {
  if (!account.record() || !has_new_calendar(account.catalog(), *account.record(), account.now()))
    return std::nullopt;
  const billing::Period period = account.present_period();
  const absl::Time changed_at = last_calendar_change(*account.record());
  Decimal in_others;
  for (const auto& [each, sum] : charged) in_others += each < period ? sum.units : 0;
  account.usage().each_row(period + 1, [&](const UsageRow& row) {
    if (row.hour.start() <= changed_at) in_others += row.charged;
  });
  Decimal before_window;
  // A true-up may be all that was charged for the last period.
  bool has_older_usage = in_others.sign() != 0 || account.usage().last_record_in(period - 1) != 0;
  account.usage().each_row(period, [&](const UsageRow& row) {
    has_older_usage |= absl::FromUnixNanos(row.times.first_ns) < changed_at;
    if (row.hour.start() < window.start) before_window += row.charged;
  });
  if (!has_older_usage) return std::nullopt;
  return billing::MovedUsage{window.is_truncated, before_window.floor().saturated_whole(),
                             in_others.floor().saturated_whole()};
}

using IsInWindow = std::function<bool(absl::Time)>;

IsInWindow window_of_budget(const billing::TenantAccount& account) {
  const billing::Catalog& catalog = account.catalog();
  const std::int64_t now_ms = absl::ToUnixMillis(account.now());
  return [now_ms,
          levels = catalog.levels_of(catalog.tenants, billing::quota_for(catalog.budget, account.tenant()),
                                     now_ms)](absl::Time time) {
    return !levels.empty() && levels.front().window_end_ms(absl::ToUnixMillis(time), now_ms);
  };
}

// `first` is the earliest period that the window reaches into.
std::optional<std::int64_t> charged_in_window(billing::TenantAccount& account, const IsInWindow& is_in_window,
                                              billing::Period first, const ChargedByPeriod& charged) {
  const absl::Time start = account.calendar().start(first);
  if (is_in_window(start)) return std::nullopt;
  const auto seconds = std::views::iota(absl::ToUnixSeconds(start), absl::ToUnixSeconds(account.now()) + 1);
  const auto opening = std::ranges::partition_point(
      seconds, [&](std::int64_t second) { return !is_in_window(absl::FromUnixSeconds(second)); });
  Decimal units;
  account.usage().each_total(
      first, start + absl::Seconds(static_cast<std::int64_t>(opening - seconds.begin())),
      [&](const UsageRow& row) {
        if (is_in_window(std::max(row.hour.start(), absl::FromUnixNanos(row.times.last_ns))))
          units += row.charged;
      });
  for (const auto& [period, sum] : charged)
    units += period > first && period <= account.present_period() ? sum.units : 0;
  return std::max<std::int64_t>(units.floor().saturated_whole(), 0);
}

// Late events and new prices still change them.
std::map<billing::Period, std::int64_t> earlier_units(billing::TenantAccount& account,
                                                      const IsInWindow& is_in_window,
                                                      ChargedByPeriod& charged, EarlierTrueUps& known) {
  constexpr int kMostPeriods = 12;
  std::map<billing::Period, std::int64_t> units;
  for (billing::Period period = account.present_period() - 1;
       units.size() < kMostPeriods && is_in_window(account.end_of(period) - absl::Milliseconds(1));
       --period) {
    const log::Position last = account.usage().last_record_in(period);
    if (last != 0 && (last == billing::kPresent || known[period].first != last)) {
      const billing::Invoice usage{.lines = account.usage_in(period, kExactPlaces)};
      known[period] = {last, difference_of(account.catalog(), usage, charged[period])};
    }
    units[period] = last != 0 ? known[period].second : 0;
  }
  return units;
}

}  // namespace

bool is_charged_as_it_comes(const billing::Meter& meter, const billing::Price* price) {
  return meter.quota.empty() && billing::Series{.aggregation = meter.aggregation}.is_additive() &&
         (price == nullptr || price->is_flat());
}

bool has_new_calendar(const billing::Catalog& catalog, const ledger::Tenant& tenant, absl::Time now) {
  const absl::Time changed_at = last_calendar_change(tenant);
  if (changed_at == absl::InfinitePast()) return false;
  const billing::Calendar calendar = catalog.calendar_of(tenant.name(), &tenant);
  return changed_at > calendar.start(calendar.period_at(now)) - kMostBetweenZones;
}

billing::TrueUp true_up_of(billing::TenantAccount& account, const billing::Invoice& usage,
                           ChargedByPeriod charged, EarlierTrueUps& earlier) {
  const billing::Period period = account.present_period();
  const MonthlyWindow window = open_window(account);
  const IsInWindow is_in_window = window_of_budget(account);
  billing::TrueUp due{.cost = account.catalog().in_budget_units(usage.total()).ceiling().saturated_whole(),
                      .units = difference_of(account.catalog(), usage, charged[period]),
                      .period = period,
                      .period_end_ms = absl::ToUnixMillis(account.end_of(period)),
                      .window = window.name,
                      .moved = moved_usage(account, window, charged),
                      .earlier = earlier_units(account, is_in_window, charged, earlier),
                      .calendar_changes = window.calendar_changes};
  due.charged_in_window = charged_in_window(account, is_in_window, period - std::ssize(due.earlier), charged);
  return due;
}

}  // namespace allot::metering
