#pragma once

#include "daemon/tenants/operation.hpp"

namespace allot::tenants {

std::span<const OperatorRoute> tenant_routes();
std::span<const OperatorRoute> limit_routes();

// Puts changes in force on this host, durably.
void apply_changes(const server::HostedDomain& hosted, std::span<const ledger::TenantChanged> changes);
// For the engine's thread.
engine::Adjustments::LimitChange as_override(const engine::Context& context, const LimitChange& change);

}  // namespace allot::tenants
