// Plans that a tenant has had, and that the catalog lacks.
#pragma once

#include "billing/invoice/account.hpp"

namespace allot::metering {

bool has_had_a_missing_plan(const billing::Catalog& catalog, const ledger::Tenant& tenant);
// The first line of an open invoice that needs one. It drafts those invoices, so ask the other first.
std::optional<billing::Line> open_fee_of_missing_plan(billing::TenantAccount& account);

}  // namespace allot::metering
