#pragma once

#include "billing/pricing/catalog.hpp"
#include "billing/store/projection.hpp"

namespace allot::billing {

// Nothing is ever converted, so this throws BillingError if the currency has changed since the first fact, or
// its decimal places since the first final invoice. For both, the projection must have caught up.
void check_currency(Projection& projection, const Catalog& catalog);
// Likewise if a meter's unit or aggregation has changed since its first fact, which would bill its period in
// two parts.
void check_measures(Projection& projection, const Catalog& catalog);
void record_currency(Projection& projection, const Catalog& catalog, absl::Time now);

}  // namespace allot::billing
