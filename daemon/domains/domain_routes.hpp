#pragma once

#include "daemon/domains/hosting.hpp"

namespace allot::domains {

// Gives each domain's dispatcher `attach`, `locate` and `fate`, and its retention; and the host's
// `domains`.
void add_domain_routes(server::SocketServer& server, const Hosting& hosting);

}  // namespace allot::domains
