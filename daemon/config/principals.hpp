// [[principal]] and [http]: who may use quotas over HTTP, who may send and read usage, and where.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allot::config {

inline constexpr std::string_view kIngestScope = "ingest";
inline constexpr std::string_view kReadScope = "read";
inline constexpr std::string_view kExportScope = "export";
inline constexpr std::string_view kOperateScope = "operate";
inline constexpr std::string_view kMonitorScope = "monitor";
inline constexpr std::string_view kReserveScope = "reserve";
inline constexpr std::string_view kQueryScope = "query";
inline constexpr std::array kScopes{kIngestScope,  kReadScope,    kExportScope, kOperateScope,
                                    kMonitorScope, kReserveScope, kQueryScope};

class Domains;

struct Principal {
  using Names = std::set<std::string, std::less<>>;

  std::string name;
  Names scopes;
  Names tenants;  // "*" stands for all
  Names sources;
  Names quotas;        // prefixes; "*" stands for all
  std::string domain;  // empty for the host's own domain
  // If set, it has only those of its tenants that its domain bills.
  std::shared_ptr<const Domains> domains;

  // May do anything: root, the daemon's user, and the admins in [access].
  static std::shared_ptr<const Principal> owner(std::string name);

  [[nodiscard]] bool has_scope(std::string_view scope) const { return scopes.contains(scope); }
  [[nodiscard]] bool has_all_tenants() const { return tenants.contains("*"); }
  [[nodiscard]] bool has_tenant(std::string_view tenant) const;
  [[nodiscard]] bool has_quota(std::string_view quota) const;
  [[nodiscard]] bool has_source(std::string_view source) const {
    return sources.contains("*") || sources.contains(source);
  }
};

using PrincipalPtr = std::shared_ptr<const Principal>;

// Each look-up gives null for a stranger.
struct Principals {
  [[nodiscard]] PrincipalPtr with_token(std::string_view token) const;
  // The user's own entry wins, then that of the first of `groups` to have one.
  [[nodiscard]] PrincipalPtr of_peer(uid_t user, std::span<const gid_t> groups) const;

  std::map<std::string, PrincipalPtr> by_token_hash;
  std::map<uid_t, PrincipalPtr> by_user;
  std::map<gid_t, PrincipalPtr> by_group;
};

struct HttpSettings {
  std::string address = "127.0.0.1";
  std::uint16_t port = 8780;
  std::filesystem::path certificate;  // with `private_key`, turns TLS on
  std::filesystem::path private_key;
  std::uint32_t max_connections = 512;
  bool operator==(const HttpSettings&) const = default;
};

}  // namespace allot::config
