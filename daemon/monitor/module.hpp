#pragma once

#include "daemon/control/site.hpp"

namespace allot::monitor {

class Module {
 public:
  // `more_status` gives the members of `allot status` that are not the engine's, from any thread.
  Module(server::Server& server, const server::Sites& sites,
         const std::function<server::Json()>& more_status);

  void add_http_routes(http::Router& router);
  // Clients can attach.
  void on_ready();
};

}  // namespace allot::monitor
