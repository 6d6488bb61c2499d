// Compares what a period's usage was charged as it came with what the invoice makes of it.
#pragma once

#include "billing/invoice/account.hpp"
#include "billing/pricing/true_up.hpp"

namespace allot::metering {

using ChargedByPeriod = std::map<billing::Period, billing::Projection::Charged>;

// Whether a client, or the intake, charges all that it costs.
bool is_charged_as_it_comes(const billing::Meter& meter, const billing::Price* price);
// Whether a new time zone or anchor day can have moved usage into or out of the present period.
bool has_new_calendar(const billing::Catalog& catalog, const ledger::Tenant& tenant, absl::Time now);
// `usage` is the present period's.
billing::TrueUp true_up_of(billing::TenantAccount& account, const billing::Invoice& usage,
                           const ChargedByPeriod& charged, bool in_fleet);

}  // namespace allot::metering
