// Turns an operator's request into the next step of a tenant's history. Each throws server::Refused, and
// gives no more than its key if the tenant is as asked already. A key that the tenant has had gives nothing.
#pragma once

#include "billing/pricing/catalog.hpp"
#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/socket/request.hpp"

namespace allot::tenants {

struct ChangeRequest {
  ledger::TenantAction action;
  const server::Json& fields;
  const billing::Catalog& catalog;
  const ledger::Tenant* tenant;  // null for a new one
  absl::Time now;
  std::optional<std::string> key;
  const config::TenantRules* rules = nullptr;  // for what a fleet says of the catalog's plans
};

// Whether a tenant may be put on the plan.
bool is_on_offer(const std::string& plan, const billing::Catalog& catalog, const config::TenantRules* rules);
std::string checked_tenant(const server::Json& fields);
std::optional<std::string> checked_key(const server::Json& fields);
// It lacks its actor.
std::optional<ledger::TenantChanged> next_change(const ChangeRequest& request);

}  // namespace allot::tenants
