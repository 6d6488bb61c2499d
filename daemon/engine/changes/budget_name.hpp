// Credit is measured against all that a tenant's budget has ever spent. So the ledger keeps the name that
// `budget` in [billing] last had, and that sum moves to a new name.
#pragma once

#include "daemon/engine/changes/registry.hpp"

namespace allot::engine {

// Empty if it has none.
std::string budget_name(const config::Config& config);
// The budgets that must be opened if the config renames them.
std::vector<std::string> budgets_to_carry(const Context& context, const config::Config& config);
void record_budget_name(Context& context, Quotas& quotas, Registry& registry);
// Why the config, which is the context's own at a start, cannot have the budget that it names.
std::optional<std::string> objection_to_budget_name(const Context& context, const config::Config& config);

}  // namespace allot::engine
