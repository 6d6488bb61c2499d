#pragma once

// Which price holds when, for one tenant, meter, set of dimensions and period.

#include <span>
#include <string>
#include <vector>

#include "billing/pricing/price_history.hpp"

namespace allot::billing {

// It lasts until the next begins. The first is from the infinite past, unless it begins within the period.
struct PriceSpan {
  absl::Time from;
  const Price* price = nullptr;  // null: no price holds
};

struct ScheduleQuery {
  const std::string& tenant;
  const std::string& meter;
  absl::Time start;
  absl::Time end;
  absl::Time first_use;
  bool is_stamped = false;  // whether any fact names a price version
  Dimensions dimensions;
  bool uses_former_prices = false;  // time that has no price takes the last that it had
};

// Covers every fact. The price list at the first of `lists` decides. The time before all of its prices is
// left to the versions that have left the config, the last to leave first, and then to the next list.
std::vector<PriceSpan> schedule_of(const PriceHistory& history, const ScheduleQuery& query,
                                   std::span<const Position> lists);

// The index of the span that has this time. One from before them all is the first's.
std::size_t span_at(const std::vector<PriceSpan>& spans, absl::Time time);

}  // namespace allot::billing
