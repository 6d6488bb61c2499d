#include "daemon/monitor/module.hpp"

namespace allot::monitor {

Module::Module(server::Server& /*server*/, const server::Sites& /*sites*/,
               const std::function<server::Json()>& /*more_status*/) {}
void Module::add_http_routes(http::Router& /*router*/) {}
void Module::on_ready() {}

}  // namespace allot::monitor
