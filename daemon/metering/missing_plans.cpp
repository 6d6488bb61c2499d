#include "daemon/metering/missing_plans.hpp"

namespace allot::metering {

bool has_had_a_missing_plan(const billing::Catalog& catalog, const ledger::Tenant& tenant) {
  return std::ranges::any_of(tenant.changes, [&](const ledger::TenantChanged& change) {
    return change.action == ledger::TenantAction::set && !change.name.empty() &&
           catalog.plan_of(&change) == nullptr;
  });
}

std::optional<billing::Line> open_fee_of_missing_plan(billing::TenantAccount& account) {
  for (const billing::Period period : account.periods()) {
    if (account.is_closed(period)) continue;
    for (const billing::Line& line : account.draft(period).lines) {
      if (line.plan && line.unpriced) return line;
    }
  }
  return std::nullopt;
}

}  // namespace allot::metering
