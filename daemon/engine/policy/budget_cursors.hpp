#pragma once

#include <cstdint>
#include <string>

namespace allot::engine {

// Its value is a prepaid tenant's credit, as this host last told it to the budget's lender.
inline std::string lent_credit_cursor(const std::string& budget) { return "lent_credit/" + budget; }

// Its value is one more than what the budget's lender is to refund in the window with that end. No name has
// an empty part, so the prefix is one budget's alone.
inline std::string refund_cursors(const std::string& budget) { return "refund/" + budget + "//"; }
inline std::string refund_cursor(const std::string& budget, std::int64_t window_end_wall_ms) {
  return refund_cursors(budget) + std::to_string(window_end_wall_ms);
}
// After that name: the `outside_window` of the budget's reports.
inline constexpr const char* kOutsideWindow = "/outside";
// Its value is the `window_rule` that the budget's last refund went by. It outlasts the record's eviction,
// and the tenant's move to another billing host.
inline std::string refund_window_cursor(const std::string& budget) { return "refund_window/" + budget; }

}  // namespace allot::engine
