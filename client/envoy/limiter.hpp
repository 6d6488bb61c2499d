#pragma once

#include "client/envoy/config.hpp"
#include "client/envoy/daemon_link.hpp"
#include "client/envoy/decision.hpp"

#include <grpcpp/support/status.h>

#include <span>
#include <unordered_map>

namespace allot::envoy {

// Takes all of a request's descriptors from their quotas, or none. It belongs to one thread.
class Limiter {
 public:
  Limiter(const ServiceConfig& config, const DaemonLink& link) : config_(config), link_(link) {}

  grpc::Status operator()(const rls::Request& request, rls::Response& response);

 private:
  [[nodiscard]] const Rule* rule_for(const rls::Request& request, int descriptor) const;
  Quota handle_for(const Client& client, std::string name);

  // Each is false if it has left a refusal in the decision.
  bool check_for_room(const Client& client);
  bool take(const Client& client);
  bool reserve(const Client& client, std::span<Charge> batch, std::vector<Hold>& holds);
  bool refuse(const Refusal& refusal, std::span<Charge> asked);

  const ServiceConfig& config_;
  const DaemonLink& link_;
  std::unordered_map<std::string, Quota> handles_;
  // These are members only to keep their memory between calls.
  Decision decision_;
  std::vector<Demand> demands_;
};

}  // namespace allot::envoy
