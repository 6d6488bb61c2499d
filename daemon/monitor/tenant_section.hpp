// The status page's section on one tenant.
#pragma once

#include "daemon/monitor/page.hpp"

namespace allot::monitor {

// Its plan, its spending in the present period and its credit, or a form that asks which tenant.
std::string tenant_html(const server::HostedDomain& hosted, const PageQuery& query);

}  // namespace allot::monitor
