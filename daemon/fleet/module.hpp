// Joins the daemon to its fleet. With no [fleet] it has no thread or timer.
#pragma once

#include "daemon/domains/hosting.hpp"
#include "daemon/tenants/shared_store.hpp"

namespace allot::fleet {

class Member;

class FleetModule {
 public:
  // It does not wait for etcd. Throws if the host's own files cannot be used.
  FleetModule(server::SocketServer& server, domains::Hosting& hosting);
  // Its lenders have stopped answering when this returns.
  ~FleetModule();

  // Its members of `allot status`. From any thread.
  [[nodiscard]] server::Json status() const;
  // Its members of the answer to a reload that has replaced `before`. It blocks.
  server::Json after_reload(const config::Config& before);
  // Before the domains stop: the fleet's plans cause no more reloads.
  void stop_reloading();
  // Null with no [fleet].
  [[nodiscard]] tenants::SharedStore* store() const;

 private:
  std::unique_ptr<Member> member_;
};

}  // namespace allot::fleet
