#pragma once

// What a period's usage costs, in calculation version 2. A price version says what a unit costs, and never
// how many there were: a sum or a count runs on through the versions in event time, and a peak or a unique
// count is one quantity, which each version prices for its share of the period.
//
// Prices that name the same dimensions are versions of one another, and count their own units.

#include <vector>

#include "billing/store/invoice.hpp"
#include "billing/store/tenant_usage.hpp"

namespace allot::billing {

struct RatingTerms {
  Period period;
  Calendar calendar;
  int places = 2;
  std::vector<Position> price_lists{kPresent};  // see `schedule_of`
  absl::Time before = absl::InfiniteFuture();   // usage from this hour on is left out
  bool uses_former_prices = false;              // see `ScheduleQuery`
  bool splits_by_dimensions = false;            // see `Line`
};

// "output_tokens (model=small)"
std::string usage_title(const Line& line);

// The dimensions of the line that has usage with these, at that time.
Dimensions line_dimensions(const TenantUsage& usage, const RatingTerms& terms, const Series& series,
                           std::string_view dimensions, absl::Time time);

// Usage lines, by meter, dimensions and time.
std::vector<Line> rate_period(TenantUsage& usage, const RatingTerms& terms);

}  // namespace allot::billing
