// Calls may have been charged for usage that has no price, as when the engine takes up a new price first, or
// a price is withdrawn. Such charges stand until it has one.
#pragma once

#include "billing/invoice/account.hpp"

namespace allot::metering {

// To rate usage with no rounding.
inline constexpr int kExactPlaces = 40;

bool lacks_a_price(const billing::Invoice& usage);
// The most that can have been charged for usage that the invoices, of any period so far, have no price for.
Decimal charged_without_price(billing::TenantAccount& account,
                              const std::map<billing::Period, billing::Projection::Charged>& charged);

}  // namespace allot::metering
