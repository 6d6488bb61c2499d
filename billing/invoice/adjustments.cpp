// What late facts add to the usage of a closed period, by the calculation and the prices that closed it.

#include <fmt/core.h>

#include <algorithm>

#include "billing/invoice/account.hpp"
#include "billing/invoice/rating.hpp"
#include "billing/pricing/schedule.hpp"

namespace allot::billing {
namespace {

using LineKey = std::tuple<Series, Dimensions, absl::Time, bool>;

LineKey key_of(const Line& line) { return {line.series, line.dimensions, line.from, line.unpriced}; }

std::map<LineKey, const Line*> latest_of_each(const std::vector<const Line*>& billed) {
  std::map<LineKey, const Line*> latest;
  for (const Line* line : billed) {
    if (line->has_facts()) latest[key_of(*line)] = line;
  }
  return latest;
}

// A line with no new facts changes too if it now starts elsewhere in the tiers.
void add_if_changed(Line line, const InvoiceStatus& before, std::vector<Line>& adjustments) {
  if (std::tie(before.facts, before.quantity, before.amount) ==
      std::tie(line.after.facts, line.after.quantity, line.after.amount))
    return;
  line.kind = kAdjustmentLine;
  line.description = fmt::format("{}, adjustment for {}", usage_title(line), to_text(line.period));
  line.before = before;
  line.amount = line.after.amount - before.amount;
  adjustments.push_back(std::move(line));
}

absl::TimeZone zone_named(const std::string& name) {
  absl::TimeZone zone;
  if (!absl::LoadTimeZone(name, &zone))
    throw std::runtime_error(
        fmt::format("an invoice was closed in the time zone {}, which this host lacks", name));
  return zone;
}

// Version 1 prices a fact by its stamp. One with none takes the price that its time has now.
void price_in_version_1(TenantUsage& usage, absl::Time first_use, Line& line) {
  const PriceHistory& history = usage.projection().prices();
  const Series& series = line.series;
  if (series.price_version.empty()) {
    const ScheduleQuery query{usage.tenant(), series.meter, first_use, first_use + absl::Nanoseconds(1),
                              first_use};
    const Price* price = schedule_of(history, query, {&kPresent, 1}).front().price;
    line.unpriced = price == nullptr;
    if (price && !price->version.empty()) line.price = *price;
    return;
  }
  const RecordedPrice* record = history.find(series.meter, usage.tenant(), series.price_version, kPresent);
  if (!record)
    throw DatabaseError(
        fmt::format("the projection lacks price {} of {}", series.price_version, series.meter));
  line.price = record->price;
}

}  // namespace

bool TenantAccount::has_late_facts(Period period) {
  return usage_.last_record_in(period) > billed_through({.period = period}, first_open_after(period));
}

// Oldest first.
std::vector<const Line*> TenantAccount::billed_for(Period period) {
  std::vector<const Line*> billed;
  for (Period each = period; is_closed(each); ++each) {
    for (const Line& line : final_invoice(each).lines) {
      if (line.period == period) billed.push_back(&line);
    }
  }
  return billed;
}

RatingTerms TenantAccount::terms_of(Period period) {
  RatingTerms terms{period, calendar_, catalog_.currency_places};
  terms.uses_former_prices = uses_former_prices_;
  if (!is_closed(period)) return terms;
  const Invoice& closed = final_invoice(period);
  terms.calendar = {zone_named(closed.time_zone), closed.anchor_day};
  terms.places = closed.places;
  // Usage that the list at the closing has no price for takes the first that it got.
  terms.price_lists.clear();
  for (Period each = period; is_closed(each); ++each) {
    const Position position = closings().at(each).position;
    if (terms.price_lists.empty() || position > terms.price_lists.back())
      terms.price_lists.push_back(position);
  }
  terms.price_lists.push_back(kPresent);
  return terms;
}

std::vector<Line> TenantAccount::late_usage(Period period) {
  if (!has_late_facts(period)) return {};
  const Invoice& closed = final_invoice(period);
  if (closed.calculation_version == 1) return late_usage_in_version_1(period, billed_for(period));

  std::map<LineKey, const Line*> billed = latest_of_each(billed_for(period));
  std::vector<Line> adjustments;
  for (Line& line : rate_period(usage_, terms_of(period))) {
    const auto earlier = billed.extract(key_of(line));
    add_if_changed(std::move(line), earlier ? earlier.mapped()->after : InvoiceStatus(), adjustments);
  }
  for (const auto& [key, earlier] : billed) {
    Line gone = *earlier;
    gone.after = {};
    gone.steps.clear();
    add_if_changed(std::move(gone), earlier->after, adjustments);
  }
  return adjustments;
}

// There each stamp has a line of its own, on which free units and tiers begin again.
std::vector<Line> TenantAccount::late_usage_in_version_1(Period period,
                                                         const std::vector<const Line*>& billed) {
  std::map<Series, std::pair<Measure, TimeRange>> stamped;
  usage_.each_row(period, [&](const UsageRow& row) {
    auto& [measure, times] = stamped[row.series];
    measure.add(row.value, row.tally);
    times += row.times;
  });
  const std::map<LineKey, const Line*> latest = latest_of_each(billed);
  std::vector<Line> adjustments;
  for (const auto& [series, used] : stamped) {
    const auto& [measure, times] = used;
    Line line{.period = period, .series = series, .calculation_version = 1};
    const auto earlier = latest.find(key_of(line));
    const InvoiceStatus before = earlier == latest.end() ? InvoiceStatus() : earlier->second->after;
    if (before.facts == measure.tally().facts) continue;
    if (earlier == latest.end()) {
      price_in_version_1(usage_, absl::FromUnixNanos(times.first_ns), line);
    } else {
      line.price = earlier->second->price;
    }
    line.after = {measure.tally().facts, measure.quantity(series.aggregation)};
    if (line.price) line.steps = rate(*line.price, line.after.quantity);
    line.after.amount = total(line.steps).rounded(catalog_.currency_places);
    add_if_changed(std::move(line), before, adjustments);
  }
  return adjustments;
}

}  // namespace allot::billing
