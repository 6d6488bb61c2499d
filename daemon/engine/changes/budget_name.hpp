// Credit is measured against all that a tenant's budget has ever spent. So the ledger keeps the name that
// `budget` in [billing] last had, and that sum moves to a new name.
#pragma once

#include "daemon/engine/changes/registry.hpp"

namespace allot::engine {

// Empty if it has none.
std::string budget_name(const config::Config& config);
bool renames_budget(const Context& context, const config::Config& config);
// Whether the quota is a tenant's under the name that the ledger keeps, even if the config has no budget now.
bool has_budget_name(const Context& context, std::string_view quota);
// The budgets that must be opened if the config renames them.
std::vector<std::string> budgets_to_carry(const Context& context, const config::Config& config);
// Throws if one of them gets no record. The ledger then keeps the old name, and the next start tries again.
void record_budget_name(Context& context, Quotas& quotas, Registry& registry);
// Why the config, which is the context's own at a start, cannot have the budget that it names.
std::optional<std::string> objection_to_budget_name(const Context& context, const config::Config& config);

}  // namespace allot::engine
