// Joins the daemon to its fleet. With no [fleet] it has no thread, timer or file.
#pragma once

#include "daemon/domains/hosted_domain.hpp"
#include "daemon/tenants/shared_store.hpp"

namespace allot::fleet {

class Member;

class FleetModule {
 public:
  // It does not wait for etcd. Throws if the host's own files cannot be used.
  FleetModule(server::SocketServer& server, const server::Domains& hosted_domains);
  // Its lenders have stopped answering when this returns.
  ~FleetModule();

  // Its members of `allot status`. From any thread.
  [[nodiscard]] server::Json status() const;
  // Null with no [fleet].
  [[nodiscard]] tenants::SharedStore* store() const;

 private:
  std::unique_ptr<Member> member_;
};

}  // namespace allot::fleet
