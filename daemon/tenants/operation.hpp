// What an operator asks for, the same over the socket and over HTTP. Each runs on a worker, may block, and
// throws server::Refused.
#pragma once

#include "daemon/domains/hosted_domain.hpp"
#include "daemon/tenants/shared_store.hpp"

namespace allot::tenants {

using server::Json;
using server::Refused;

inline constexpr std::size_t kMaxChangesPerRequest = 10'000;
inline constexpr std::size_t kMaxRowsPerPage = 1000;

struct OperatorCall {
  const server::HostedDomain& hosted;
  SharedStore* fleet;  // null on a host that stands alone
  const config::Principal& caller;
  std::string actor;
  const Json& request;

  [[nodiscard]] std::size_t page_limit() const;
  // The request's array of that name, of a bounded size.
  [[nodiscard]] const Json& batch(const char* name) const;
};

struct OperatorRoute {
  const char* op;
  const char* method;
  const char* path;  // what it captures is called `captured`
  const char* captured;
  std::vector<std::string_view> fields;  // of the body or, for a GET or a DELETE, of the query
  Json (*run)(const OperatorCall&);
  server::Role role = server::Role::producer;  // on the socket, where a producer needs the scope
};

// Runs `task` on the engine's thread, after all that clients have done, and returns once what it recorded is
// durable and in force. It throws what that throws.
void change_ledger(core::Core& core, const core::Core::Task& task);

void add_socket_routes(server::Dispatcher& dispatcher, const server::HostedDomain& hosted, SharedStore* fleet,
                       std::span<const OperatorRoute> routes);
void add_http_routes(http::Router& router, server::Dispatcher& dispatcher, const server::HostedDomain& hosted,
                     SharedStore* fleet, std::span<const OperatorRoute> routes);

}  // namespace allot::tenants
