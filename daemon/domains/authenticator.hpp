#pragma once

#include "daemon/domains/hosting.hpp"

namespace allot::domains {

// A caller's credentials decide its domain. An admin may name any, and is otherwise sent to the one that has
// the request's quota or tenant.
class DomainAuthenticator : public server::Authenticator {
 public:
  explicit DomainAuthenticator(const Hosting& hosting) : hosting_(hosting) {}

  [[nodiscard]] Pass admit(const server::Peer& peer) const override;
  [[nodiscard]] std::string direct(const server::Json& request, const server::Peer& peer,
                                   const Pass& pass) const override;

 private:
  const Hosting& hosting_;
};

// The one domain that can serve a reserve on all of these. Throws server::Refused if there is none.
std::string domain_for(const config::Domains& domains, const std::vector<std::string>& quotas);

}  // namespace allot::domains
