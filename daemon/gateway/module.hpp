// Quotas over HTTP: decides whether a token may do what it asks, and at which domain.
#pragma once

#include "daemon/domains/hosting.hpp"
#include "daemon/gateway/requests.hpp"
#include "daemon/orders/runner.hpp"

namespace allot::gateway {

// It must outlive the HTTP server, and the server's workers.
class GatewayModule {
 public:
  GatewayModule(server::SocketServer& server, const domains::Hosting& hosting,
                const std::filesystem::path& socket);

  void add_http_routes(http::Router& router);

 private:
  using Done = orders::Executor::Done;

  // All throw server::Refused.
  void on_hold(const config::PrincipalPtr& principal, Order order, const Done& done);
  void answer_refusals(const config::PrincipalPtr& principal, const RefusalsQuery& query,
                       const Done& done) const;
  void submit(const std::string& domain, const config::Principal& principal, Order order, Done done);

  server::SocketServer& server_;
  const domains::Hosting& hosting_;
  std::map<std::string, std::unique_ptr<orders::Executor>> executors_;  // by domain
};

}  // namespace allot::gateway
