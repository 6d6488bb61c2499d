#pragma once

#include <string>

#include "ledger/quota/ledger_state.hpp"

namespace allot::engine {

// Its value is a prepaid tenant's credit, as this host last told it to the budget's lender.
inline std::string lent_credit_cursor(const std::string& budget) { return "lent_credit/" + budget; }

// No name has an empty part, so this prefix is one budget's alone. The end of a window follows.
inline std::string refund_cursors(const ledger::Account& budget) { return "refund/" + budget.name + "//"; }
inline std::string refund_cursor(const ledger::Account& budget) {
  return refund_cursors(budget) + std::to_string(budget.window_end_wall_ms);
}

// All that this host has asked the budget's lender to refund in its present window.
inline std::uint64_t refund_asked(const ledger::LedgerState& ledger_state, const ledger::Account& budget) {
  constexpr std::int64_t kZoneMovesEndByMs = 23 * 3'600'000;  // an anchor day moves it by more
  const std::string prefix = refund_cursors(budget);
  const auto found = ledger_state.cursors().lower_bound(prefix);
  if (found == ledger_state.cursors().end() || !found->first.starts_with(prefix)) return 0;
  const std::int64_t end_ms = std::stoll(found->first.substr(prefix.size()));
  return std::abs(end_ms - budget.window_end_wall_ms) < kZoneMovesEndByMs ? found->second : 0;
}

}  // namespace allot::engine
