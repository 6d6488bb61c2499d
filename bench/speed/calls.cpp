#include "bench/speed/calls.hpp"

namespace allot::bench {

void throw_refusal(Status status) {
  throw std::runtime_error("Allot answered " + std::string(to_string(status)));
}

Client connect(const Address& address, std::chrono::milliseconds patience) {
  return Client::connect({.socket = address.socket, .patience = patience, .domain = address.domain});
}

std::vector<Quota> open_tenants(const Client& client, const std::string& prefix, const std::string& suffix,
                                std::uint32_t tenants, Clock::duration* longest_wait) {
  // On a thread that has reserved, a handle asks for its quota without waiting, so a batch shares one wait.
  constexpr std::uint32_t kBatch = 2000;
  std::vector<Quota> quotas;
  quotas.reserve(tenants);
  while (quotas.size() < tenants) {
    const auto first = static_cast<std::uint32_t>(quotas.size());
    const std::uint32_t end = first == 0 ? 1 : std::min(first + kBatch, tenants);
    for (std::uint32_t tenant = first; tenant < end; ++tenant)
      quotas.push_back(
          client.quota(std::string(prefix).append("/").append(tenant_name(tenant)).append(suffix)));
    for (std::uint32_t tenant = first; tenant < end; ++tenant) {
      const Clock::time_point start = Clock::now();
      const Status status = client.reserve(quotas[tenant], 0).status();
      if (longest_wait != nullptr) *longest_wait = std::max(*longest_wait, Clock::now() - start);
      if (status == Status::ok) continue;
      throw std::runtime_error("Allot answered " + std::string(to_string(status)) + " to " +
                               std::string(quotas[tenant].name()));
    }
  }
  return quotas;
}

std::string quota_entry(const std::string& name, const std::string& more, std::uint64_t limit) {
  return "[[quota]]\nname = '" + name + "'\nlimit = " + std::to_string(limit) + "\n" + more + "\n";
}

std::string rate_entry(const std::string& name) {
  return "[[quota]]\nname = '" + name + "'\nrate = '" + std::to_string(kRequestsPerSecond) + "/s'\n";
}

Deployment gateway_deployment(const Variant& variant) {
  const std::string daily = "window = 'day'\n";
  return {.config = quota_entry("tokens", daily + variant.pool_keys) +
                    quota_entry(variant.tokens + "/*", daily + variant.tenant_keys, variant.tenant_limit) +
                    rate_entry("requests/*") + quota_entry("calls/*", "kind = 'concurrency'", kCallLimit),
          .quotas = 3 * kTenants};
}

GatewayCall::GatewayCall(const Client& client, const Variant& variant)
    : options_(variant.options),
      reversed_(variant.reversed),
      keyed_(variant.keyed),
      estimates_vary_(variant.estimates_vary) {
  const std::vector<Quota> tokens = open_tenants(client, variant.tokens);
  const std::vector<Quota> requests = open_tenants(client, "requests");
  const std::vector<Quota> calls = open_tenants(client, "calls");
  tenants_.reserve(kTenants);
  for (std::uint32_t tenant = 0; tenant < kTenants; ++tenant)
    tenants_.push_back({tokens[tenant], requests[tenant], calls[tenant]});
}

}  // namespace allot::bench
