#pragma once

// What a period's usage costs, in calculation version 2. A price version says what a unit costs, and never
// how many there were: a sum or a count runs on through the versions in event time, and a peak or a unique
// count is one quantity, which each version prices for its share of the period.

#include <vector>

#include "billing/store/invoice.hpp"
#include "billing/store/tenant_usage.hpp"

namespace allot::billing {

struct RatingTerms {
  Period period;
  absl::TimeZone zone;
  int places = 2;
  std::vector<Position> price_lists{kPresent};  // see `schedule_of`
};

// Usage lines, by meter and then by time.
std::vector<Line> rate_period(TenantUsage& usage, const RatingTerms& terms);

}  // namespace allot::billing
