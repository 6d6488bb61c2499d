// What a tenant may spend besides its top-ups, and how much of that has gone since its balance was made.
#pragma once

#include "billing/pricing/catalog.hpp"

namespace allot::billing {

// Its plans' included usage in that period, shared out by days.
Decimal included_in(const Catalog& catalog, const ledger::Tenant& tenant, Period period);

// No less than the included usage and the contract's credits that its balance counts, and that a change of
// plan or a new period has since taken away.
Decimal lapsed_since_balance(const Catalog& catalog, const ledger::Tenant& tenant, absl::Time now);

}  // namespace allot::billing
