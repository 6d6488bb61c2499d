// allot-envoy's server with no quotas behind it: the most that gRPC allows.
#include "client/envoy/server.hpp"

#include <unistd.h>

#include <iostream>

namespace rls = allot::envoy::rls;
using allot::envoy::Server;

namespace {

grpc::Status answer_ok(const rls::Request&, rls::Response& response) {
  response.set_overall_code(rls::OK);
  return grpc::Status::OK;
}

}  // namespace

int main() try {
  Server server("127.0.0.1:0", Server::default_threads(), [] { return answer_ok; });
  server.set_healthy(true);
  std::cerr << "listening on " << server.address() << '\n';
  for (;;) pause();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
