#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "billing/facts/calendar.hpp"

namespace allot::billing {

// A new time zone or anchor day has moved usage into or out of the period. A monthly budget does not have it
// where the invoice does: its window keeps what was booked since it began, whatever its end becomes.
struct MovedUsage {
  bool window_is_truncated = false;        // it began when a new calendar dropped the start of an older one
  std::int64_t charged_before_window = 0;  // for usage of this period
  std::int64_t charged_in_other_periods = 0;
};

// How far a tenant's budget is from its invoice, in the present period. Amounts are in the budget's units.
struct TrueUp {
  std::int64_t cost = 0;   // the invoice's figure
  std::int64_t units = 0;  // that, less what its usage was charged as it came
  Period period;
  std::int64_t period_end_ms = 0;
  std::string window;  // names the monthly window that is open, and changes only when another begins
  std::optional<MovedUsage> moved;
  // For a budget with another window. These are the `units` of the earlier periods that it reaches into.
  std::map<Period, std::int64_t> earlier;
  std::optional<std::int64_t> charged_in_window;  // only if it has no more than a part of the first period
  // What it goes by.
  std::uint64_t calendar_changes = 0;
  std::int64_t prices_ms = 0;
  bool has_usage = false;  // in any period, so that an earlier billing host may have booked true-ups
};

}  // namespace allot::billing
