#include "daemon/fleet/module.hpp"

namespace allot::fleet {

Module::Module(server::Server& /*server*/, const server::Sites& /*sites*/) {}
void Module::add_http_routes(http::Router& /*router*/) {}
server::Json Module::status() const { return server::Json::object(); }

}  // namespace allot::fleet
