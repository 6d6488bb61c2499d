#include "daemon/metering/unpriced.hpp"

#include <algorithm>

namespace allot::metering {
namespace {

// What was charged for the period's hours of usage that overlap a line with no price.
Decimal charged_on_unpriced_lines(const billing::TenantUsage& usage, const billing::RatingTerms& terms,
                                  const std::vector<billing::Line>& lines) {
  Decimal units;
  usage.each_row(terms.period, [&](const billing::Projection::UsageRow& row) {
    const absl::Time first = absl::FromUnixNanos(row.times.first_ns);
    const auto has_some_of_it = [&](const billing::Line& line) {
      return line.unpriced && line.series.meter == row.series.meter && first < line.until &&
             line.from <= absl::FromUnixNanos(row.times.last_ns) &&
             line.dimensions == billing::line_dimensions(usage, terms, row.series, row.dimensions,
                                                         std::max(line.from, first));
    };
    if (row.charged.sign() != 0 && std::ranges::any_of(lines, has_some_of_it)) units += row.charged;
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
    if (lacks_a_price(usage)) units += charged_on_unpriced_lines(account.usage(), terms, usage.lines);
  }
  return units;
}

}  // namespace allot::metering
