// Serves Envoy's rate limit protocol and gRPC's health checks. It knows nothing of quotas.
#pragma once

#include "client/envoy/protocol.hpp"

#include <grpcpp/support/status.h>

#include <functional>
#include <memory>
#include <string>

namespace allot::envoy {

// Fills in an empty response. Each thread has a handler of its own.
using Handler = std::function<grpc::Status(const rls::Request&, rls::Response&)>;

class Server {
 public:
  // `listen` is HOST:PORT or unix:PATH. Throws if it cannot listen there.
  Server(const std::string& listen, unsigned threads, const std::function<Handler()>& make_handler);
  // Gives the calls that are under way a second to finish.
  ~Server();

  // More than the cores of a small host, since a handler may sleep while the daemon opens a quota.
  static unsigned default_threads();

  // With the port that the system chose, if it was asked for port 0.
  [[nodiscard]] const std::string& address() const;
  void set_healthy(bool healthy);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace allot::envoy
