// Joins the daemon to its fleet. With no [fleet] it has no thread, timer or file.
#pragma once

#include "daemon/domains/site.hpp"

namespace allot::fleet {

class Member;

class Module {
 public:
  // It does not wait for etcd. Throws if the host's own files cannot be used.
  Module(server::Server& server, const server::Sites& sites);
  // Its lenders have stopped answering when this returns.
  ~Module();

  // Its members of `allot status`. From any thread.
  [[nodiscard]] server::Json status() const;

 private:
  std::unique_ptr<Member> member_;
};

}  // namespace allot::fleet
