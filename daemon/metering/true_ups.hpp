// Compares what a period's usage was charged as it came with what the invoice makes of it.
#pragma once

#include "billing/invoice/account.hpp"
#include "billing/pricing/true_up.hpp"

namespace allot::metering {

using ChargedByPeriod = std::map<billing::Period, billing::Projection::Charged>;
// The units of each period, as of its last record.
using EarlierTrueUps = std::map<billing::Period, std::pair<log::Position, std::int64_t>>;

inline constexpr int kExactPlaces = 40;  // so that no line is rounded

// Whether a client, or the intake, charges all that it costs.
bool is_charged_as_it_comes(const billing::Meter& meter, const billing::Price* price);
// Whether a new time zone or anchor day can have moved usage into or out of the present period.
bool has_new_calendar(const billing::Catalog& catalog, const ledger::Tenant& tenant, absl::Time now);
// `usage` is the present period's. `earlier` is kept from one call to the next, while the prices and the
// calendar stay the same.
billing::TrueUp true_up_of(billing::TenantAccount& account, const billing::Invoice& usage,
                           ChargedByPeriod charged, EarlierTrueUps& earlier);

}  // namespace allot::metering
