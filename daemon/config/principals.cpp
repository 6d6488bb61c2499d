#include "daemon/config/principals.hpp"

#include "daemon/config/rules/domains.hpp"
#include "daemon/config/rules/name.hpp"
#include "ledger/crypto/digest.hpp"

#include <algorithm>

namespace allot::config {

PrincipalPtr Principal::owner(std::string name) {
  return std::make_shared<Principal>(
      Principal{std::move(name), {kScopes.begin(), kScopes.end()}, {"*"}, {"*"}, {"*"}});
}

bool Principal::has_tenant(std::string_view tenant) const {
  return (has_all_tenants() || tenants.contains(tenant)) && (!domains || domains->bills(domain, tenant));
}

bool Principal::has_quota(std::string_view quota) const {
  return std::ranges::any_of(
      quotas, [&](const std::string& prefix) { return prefix == "*" || is_at_or_under(quota, prefix); });
}

// Only hashes are compared, so the time that this takes says nothing of a token.
PrincipalPtr Principals::with_token(std::string_view token) const {
  const auto found = by_token_hash.find(crypto::sha256_hex(token));
  return found == by_token_hash.end() || token.empty() ? nullptr : found->second;
}

PrincipalPtr Principals::of_peer(uid_t user, std::span<const gid_t> groups) const {
  if (const auto found = by_user.find(user); found != by_user.end()) return found->second;
  for (const gid_t group : groups) {
    if (const auto found = by_group.find(group); found != by_group.end()) return found->second;
  }
  return nullptr;
}

}  // namespace allot::config
