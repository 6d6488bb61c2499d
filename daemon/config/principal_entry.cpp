#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

namespace allot::config {
namespace {

Principal::Names read_names(const Section& section, std::string_view key) {
  const std::vector<std::string> names = section.strings(key);
  if (names.empty()) section.fail(key, fmt::format("[[principal]] needs {}, a list that is not empty", key));
  if (std::ranges::count(names, "") != 0) section.fail(key, fmt::format("{} has an empty name", key));
  return {names.begin(), names.end()};
}

// What it names must be within its reach, or the mistake would show only as refused requests.
void check_reach(const Section& section, const Principal& principal) {
  const Domains& domains = *principal.domains;
  const std::string& domain = principal.domain;
  if (!domain.empty() && principal.has_scope(kMonitorScope))
    section.fail("scopes", "monitor shows the whole host, so a domain's principal cannot have it");
  for (const std::string& quota : principal.quotas) {
    if (quota == "*" || domain.empty() || domains.serves(domain, quota)) continue;
    section.fail("quotas", fmt::format("the domain {} has no quota {}", domain, text::quote(quota)));
  }
  // With no token and no domain, it serves each of its users in that user's own domain.
  if (domain.empty() && !section.has("token_sha256")) return;
  for (const std::string& tenant : principal.tenants) {
    if (tenant == "*" || domains.bills(domain, tenant)) continue;
    const Domain* const home = domains.of_tenant(tenant);
    section.fail("tenants", home != nullptr
                                ? fmt::format("{0} is billed in the domain {1}; set domain = \"{1}\"",
                                              text::quote(tenant), home->name)
                                : fmt::format("{} is not among the tenants of the domain {}",
                                              text::quote(tenant), domain));
  }
}

PrincipalPtr read_principal(const Section& section, const std::shared_ptr<const Domains>& domains) {
  section.allow(
      {"name", "token_sha256", "users", "groups", "scopes", "tenants", "sources", "quotas", "domain"});
  Principal principal{
      .name = section.required("name", section.label("name")),
      .scopes = read_names(section, "scopes"),
      .sources = section.has("sources") ? read_names(section, "sources") : Principal::Names{"*"},
      .domain = read_domain_of(section, *domains),
      .domains = domains};
  for (const std::string& scope : principal.scopes) {
    if (std::ranges::count(kScopes, scope) != 0) continue;
    section.fail("scopes", fmt::format("{} is not a scope; use one of {}", text::quote(scope),
                                       fmt::join(kScopes, ", ")));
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

}  // namespace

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

}  // namespace allot::config
