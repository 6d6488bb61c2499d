#include "daemon/metering/unpriced.hpp"

#include <algorithm>

namespace allot::metering {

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
    account.usage().each_row(period, [&](const billing::Projection::UsageRow& row) {
      if (row.charged.sign() != 0 && billing::has_unpriced_time(account.usage(), terms, row))
        units += row.charged;
    });
  }
  return units;
}

}  // namespace allot::metering
