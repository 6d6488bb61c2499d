// Compares what a period's usage was charged as it came with what the invoice makes of it.
#pragma once

#include "billing/invoice/account.hpp"
#include "billing/pricing/true_up.hpp"

namespace allot::metering {

// Whether a client, or the intake, charges all that it costs.
bool is_charged_as_it_comes(const billing::Meter& meter, const billing::Price* price);
// `usage` and `charged` are the present period's.
billing::TrueUp true_up_of(billing::TenantAccount& account, const billing::Invoice& usage,
                           const billing::Projection::Charged& charged);

}  // namespace allot::metering
