// Quotas over HTTP: decides whether a token may do what it asks, and at which site.
#pragma once

#include "daemon/domains/hosting.hpp"
#include "daemon/gateway/relay.hpp"

namespace allot::gateway {

// It must outlive the HTTP server, and the server's workers.
class Module {
 public:
  Module(server::Server& server, const domains::Hosting& hosting, const std::filesystem::path& socket);

  void add_http_routes(http::Router& router);

 private:
  // Both throw server::Refused.
  void on_quotas(const config::PrincipalPtr& principal, Json order, const Relay::Done& done);
  void on_hold(const config::PrincipalPtr& principal, Json order, const Relay::Done& done);
  void answer_refusals(const std::string& site, const config::PrincipalPtr& principal, const Json& order,
                       const Relay::Done& done) const;
  void submit(const std::string& site, const config::Principal& principal, Json order,
              const Relay::Done& done);

  server::Server& server_;
  const domains::Hosting& hosting_;
  std::map<std::string, Relay> relays_;  // by site
};

}  // namespace allot::gateway
