#pragma once

#include <string>

namespace allot::engine {

// Its value is a prepaid tenant's credit, as this host last told it to the budget's lender.
inline std::string lent_credit_cursor(const std::string& budget) { return "lent_credit/" + budget; }

}  // namespace allot::engine
