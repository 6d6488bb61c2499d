// A tenant as an operator sees it.
#pragma once

#include "daemon/tenants/operation.hpp"

namespace allot::tenants {

// Each has `tenant`, `plan`, `state` and `credit`. In `detail` it also has the top-ups, the present period's
// spending, and the history.
Json describe_tenants(const server::HostedDomain& hosted, SharedStore* fleet,
                      std::span<const std::string> names, bool detail);

// The config's, or else one with no meter and no plan.
std::shared_ptr<const billing::Catalog> catalog_of(const server::HostedDomain& hosted);

}  // namespace allot::tenants
