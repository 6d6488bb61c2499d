// [fleet]: this host's name, the way to etcd, and where invoices are made.
#pragma once

#include "daemon/config/rules/rule_set.hpp"

#include <filesystem>
#include <set>

namespace allot::config {

// What a client of an https:// address trusts and shows. With no `ca_file`, the system's authorities.
struct ClientTls {
  std::filesystem::path ca_file;
  std::filesystem::path certificate;
  std::filesystem::path private_key;
  bool operator==(const ClientTls&) const = default;
};

// One [[fleet.billing]].
struct BillingHost {
  std::string host;
  std::string domain;                          // whose facts these are; empty for the host's own
  std::set<std::string, std::less<>> tenants;  // "*" stands for all that no other entry names
  std::string url;
  std::filesystem::path token_file;
  ClientTls tls;
  bool operator==(const BillingHost&) const = default;
};

struct FleetSettings {
  std::string host;
  std::vector<std::string> endpoints;
  std::string prefix = "/allot/";
  ClientTls tls;
  std::string user;
  std::filesystem::path password_file;
  std::chrono::milliseconds timeout = std::chrono::seconds(1);
  std::chrono::seconds lease{10};
  std::optional<std::chrono::milliseconds> compact_every;
  std::vector<BillingHost> billing;

  // Null if the domain has no [[fleet.billing]].
  [[nodiscard]] const BillingHost* billing_host(std::string_view domain, std::string_view tenant) const;
  bool operator==(const FleetSettings&) const = default;
};

bool is_host_name(std::string_view name);

}  // namespace allot::config
