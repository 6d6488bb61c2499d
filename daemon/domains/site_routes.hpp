#pragma once

#include "daemon/domains/hosting.hpp"

namespace allot::domains {

// Gives each site's desk `attach`, `locate` and `fate`, and its retention; and the host's `domains`.
void add_site_routes(server::Server& server, const Hosting& hosting);

}  // namespace allot::domains
