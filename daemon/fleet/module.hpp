#pragma once

#include "daemon/control/site.hpp"

namespace allot::fleet {

class Module {
 public:
  Module(server::Server& server, const server::Sites& sites);

  void add_http_routes(http::Router& router);
  // Its members of `allot status`. From any thread.
  [[nodiscard]] server::Json status() const;
};

}  // namespace allot::fleet
