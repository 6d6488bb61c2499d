#include "daemon/config/principals.hpp"

#include "daemon/config/domains.hpp"
#include "daemon/config/name.hpp"
#include "daemon/config/prices.hpp"
#include "ledger/crypto/digest.hpp"
#include "ledger/text/printable.hpp"

#include <absl/strings/ascii.h>
#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace allot::config {
namespace {

const Principal::Names& all_scopes() {
  static const Principal::Names scopes{std::string(kIngestScope),  std::string(kReadScope),
                                       std::string(kExportScope),  std::string(kOperateScope),
                                       std::string(kMonitorScope), std::string(kReserveScope),
                                       std::string(kQueryScope)};
  return scopes;
}

Principal::Names read_names(const Section& section, std::string_view key) {
  const std::vector<std::string> names = section.strings(key);
  if (names.empty()) section.fail(key, fmt::format("[[principal]] needs {}, a list that is not empty", key));
  if (std::ranges::count(names, "") != 0) section.fail(key, fmt::format("{} has an empty name", key));
  return {names.begin(), names.end()};
}

// What it names must be within its reach, or the mistake would show only as refused requests.
void check_reach(const Section& section, const Principal& principal) {
  const Domains& domains = *principal.domains;
  const std::string& site = principal.domain;
  if (!site.empty() && principal.has_scope(kMonitorScope))
    section.fail("scopes", "monitor shows the whole host, so a domain's principal cannot have it");
  for (const std::string& quota : principal.quotas) {
    if (quota == "*" || site.empty() || domains.serves(site, quota)) continue;
    section.fail("quotas", fmt::format("the domain {} has no quota {}", site, text::quote(quota)));
  }
  // With no token and no domain, it serves each of its users in that user's own domain.
  if (site.empty() && !section.has("token_sha256")) return;
  for (const std::string& tenant : principal.tenants) {
    if (tenant == "*" || domains.bills(site, tenant)) continue;
    const Domain* const home = domains.of_tenant(tenant);
    section.fail("tenants", home != nullptr
                                ? fmt::format("{0} is billed in the domain {1}; set domain = \"{1}\"",
                                              text::quote(tenant), home->name)
                                : fmt::format("{} is not among the tenants of the domain {}",
                                              text::quote(tenant), site));
  }
}

PrincipalPtr read_principal(const Section& section, const std::shared_ptr<const Domains>& domains) {
  section.allow(
      {"name", "token_sha256", "users", "groups", "scopes", "tenants", "sources", "quotas", "domain"});
  Principal principal{
      .name = section.required("name", read_label(section, "name")),
      .scopes = read_names(section, "scopes"),
      .sources = section.has("sources") ? read_names(section, "sources") : Principal::Names{"*"},
      .domain = read_domain_of(section, *domains),
      .domains = domains};
  for (const std::string& scope : principal.scopes) {
    if (all_scopes().contains(scope)) continue;
    section.fail(
        "scopes",
        text::quote(scope) + " is not a scope; use ingest, read, export, operate, monitor, reserve or query");
  }
  if (principal.has_scope(kReserveScope)) principal.scopes.emplace(kQueryScope);
  if (section.has("quotas") || principal.has_scope(kQueryScope)) {
    principal.quotas = read_names(section, "quotas");
    if (principal.quotas != Principal::Names{"*"}) read_prefixes(section, "quotas");
  }
  const auto is_about_tenants = [&](std::string_view scope) {
    return scope == kOperateScope ? principal.quotas.empty()
                                  : scope == kIngestScope || scope == kReadScope || scope == kExportScope;
  };
  if (section.has("tenants") || std::ranges::any_of(principal.scopes, is_about_tenants))
    principal.tenants = read_names(section, "tenants");
  check_reach(section, principal);
  if (!section.has("token_sha256") && !section.has("users") && !section.has("groups")) {
    section.fail("name", "[[principal]] needs token_sha256, users or groups");
  }
  return std::make_shared<Principal>(std::move(principal));
}

std::vector<std::string> read_token_hashes(const Section& section) {
  std::vector<std::string> hashes = section.strings("token_sha256");
  for (std::string& hash : hashes) {
    absl::AsciiStrToLower(&hash);
    if (hash.size() == 64 && std::ranges::all_of(hash, absl::ascii_isxdigit)) continue;
    section.fail("token_sha256",
                 "token_sha256 is the token's hash, in 64 hex digits; `allot token new` makes both");
  }
  return hashes;
}

bool is_loopback(const Section& section, const std::string& address) {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, address.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, address.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  section.fail("address",
               R"(address must be an IP address, like "127.0.0.1" or "::1"; the port has its own key)");
}

}  // namespace

PrincipalPtr Principal::owner(std::string name) {
  return std::make_shared<Principal>(Principal{std::move(name), all_scopes(), {"*"}, {"*"}, {"*"}});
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

Principals read_principals(const Section& root, const std::shared_ptr<const Domains>& domains) {
  Principals principals;
  std::set<std::string> names;
  for (const Section& section : root.tables("principal")) {
    const PrincipalPtr principal = read_principal(section, domains);
    if (!names.insert(principal->name).second)
      section.fail("name", "there is already a [[principal]] of that name");
    const auto enter = [&](std::string_view key, auto& table, const auto& credentials) {
      for (const auto& credential : credentials) {
        const auto [entry, is_new] = table.emplace(credential, principal);
        if (!is_new)
          section.fail(key,
                       fmt::format("{}: one of these is already {}", key, text::quote(entry->second->name)));
      }
    };
    enter("token_sha256", principals.by_token_hash, read_token_hashes(section));
    enter("users", principals.by_user, section.user_ids("users"));
    enter("groups", principals.by_group, section.group_ids("groups"));
  }
  return principals;
}

std::optional<HttpSettings> read_http(const Section& root) {
  if (!root.has("http")) return std::nullopt;
  const Section section = root.table("http");
  section.allow({"address", "port", "certificate", "private_key", "allow_plaintext", "max_connections"});
  HttpSettings http;
  http.address = section.string("address").value_or(http.address);
  http.port = static_cast<std::uint16_t>(section.integer("port", 0, 65'535).value_or(http.port));
  http.certificate = section.path("certificate").value_or("");
  http.private_key = section.path("private_key").value_or("");
  http.max_connections = static_cast<std::uint32_t>(
      section.integer("max_connections", 1, 100'000).value_or(http.max_connections));
  if (http.certificate.empty() != http.private_key.empty())
    section.fail("certificate", "certificate and private_key go together");
  if (!is_loopback(section, http.address) && http.certificate.empty() &&
      !section.boolean("allow_plaintext").value_or(false)) {
    section.fail("address",
                 "tokens would cross the network in the clear; give certificate and private_key, or set "
                 "allow_plaintext = true");
  }
  return http;
}

}  // namespace allot::config
