// Quotas over HTTP: decides whether a token may do what it asks, and at which domain.
#pragma once

#include "daemon/domains/hosting.hpp"
#include "daemon/gateway/relay.hpp"

namespace allot::gateway {

// It must outlive the HTTP server, and the server's workers.
class GatewayModule {
 public:
  GatewayModule(server::SocketServer& server, const domains::Hosting& hosting,
                const std::filesystem::path& socket);

  void add_http_routes(http::Router& router);

 private:
  // Both throw server::Refused.
  void on_quotas(const config::PrincipalPtr& principal, Json order, const Relay::Done& done);
  void on_hold(const config::PrincipalPtr& principal, Json order, const Relay::Done& done);
  void answer_refusals(const std::string& domain, const config::PrincipalPtr& principal, const Json& order,
                       const Relay::Done& done) const;
  void submit(const std::string& domain, const config::Principal& principal, Json order,
              const Relay::Done& done);

  server::SocketServer& server_;
  const domains::Hosting& hosting_;
  std::map<std::string, Relay> relays_;  // by domain
};

}  // namespace allot::gateway
