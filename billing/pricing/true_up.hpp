#pragma once

#include <cstdint>
#include <string>

namespace allot::billing {

// How far a tenant's budget is from its invoice, in the present period.
struct TrueUp {
  std::int64_t units = 0;  // the invoice's figure, less what its usage was charged as it came
  std::string period;
  std::int64_t period_end_ms = 0;
  std::uint64_t calendar_changes = 0;  // how often the tenant has been given a time zone or an anchor day
  bool has_moved_usage = false;        // some of the period's came before the last of those
  std::int64_t prices_ms = 0;          // the last change of the prices that it goes by
};

}  // namespace allot::billing
