#include "daemon/metering/unpriced.hpp"

#include <algorithm>

namespace allot::metering {
namespace {

// What was charged for the period's hours of usage that begin or end on a line with no price.
Decimal charged_on_unpriced_lines(const billing::TenantUsage& usage, const billing::RatingTerms& terms,
                                  const std::vector<billing::Line>& lines) {
  Decimal units;
  usage.each_row(terms.period, [&](const billing::Projection::UsageRow& row) {
    const auto is_unpriced_at = [&](std::int64_t time_ns) {
      const absl::Time time = absl::FromUnixNanos(time_ns);
      return std::ranges::any_of(lines, [&](const billing::Line& line) {
        return line.unpriced && line.series.meter == row.series.meter && line.from <= time &&
               time < line.until &&
               line.dimensions == billing::line_dimensions(usage, terms, row.series, row.dimensions, time);
      });
    };
    if (row.charged.sign() != 0 && (is_unpriced_at(row.times.first_ns) || is_unpriced_at(row.times.last_ns)))
      units += row.charged;
  });
  return units;
}

}  // namespace

bool lacks_a_price(const billing::Invoice& usage) {
  return std::ranges::any_of(usage.lines, &billing::Line::unpriced);
}

Decimal charged_without_price(billing::TenantAccount& account,
                              const std::map<billing::Period, billing::Projection::Charged>& charged) {
  Decimal units;
  for (const auto& [period, sum] : charged) {
    if (period > account.present_period()) break;
    billing::RatingTerms terms = account.terms_of(period);
    terms.places = kExactPlaces;
    const billing::Invoice usage{.lines = billing::rate_period(account.usage(), terms)};
    if (!lacks_a_price(usage)) continue;
    // The first misses a gap in prices within an hour, and usage that was charged too little lowers the
    // second.
    units += std::max({charged_on_unpriced_lines(account.usage(), terms, usage.lines),
                       sum.units - account.catalog().in_budget_units(usage.total()), Decimal()});
  }
  return units;
}

}  // namespace allot::metering
