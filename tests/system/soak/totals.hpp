#pragma once

#include "tests/system/soak/traffic.hpp"

namespace allot::soak {

// Compares the clients' tallies with the counters, the ledger, each tenant's usage and its two invoices. The
// first month must be ready to close.
Faults check_ledger_state(Domain& hosted, const std::vector<Used>& used);

}  // namespace allot::soak
