#include "daemon/domains/authenticator.hpp"

#include <fmt/core.h>

#include "base/text/printable.hpp"

namespace allot::domains {
namespace {

using server::Json;
using server::Refused;
using server::Role;

const config::Domain* domain_concerned(const Json& request, const config::Domains& domains) {
  const auto text = [&](const char* field) {
    return request.contains(field) && request[field].is_string() ? request[field].get<std::string>() : "";
  };
  if (!text("tenant").empty()) return domains.of_tenant(text("tenant"));
  return domains.of_quota(text("quota"));
}

// A position belongs to one ledger, so a reconciliation is never sent on to another.
void check_scan_is_for(const std::string& domain, const Json& request, const config::Domains& domains) {
  if (request["op"] != "reconcile" || !request.contains("rows") || domains.all().empty()) return;
  for (const Json& row : request["rows"]) {
    const std::string quota = server::text_of(row, "quota");
    if (const config::Domain* const owner = domains.of_quota(quota);
        owner != nullptr && owner->name != domain) {
      throw Refused("invalid", fmt::format("{0} is in the domain {1}; reconcile its quotas with --domain {1}",
                                           text::quote(quota), owner->name));
    }
  }
}

std::string domain_for_admin(const Json& request, const server::Peer& peer, const config::Domains& domains) {
  const std::string named = server::text_of(request, "domain", "");
  if (named == config::kHostDomain) return "";
  const config::Domain* domain = named.empty() ? domain_concerned(request, domains) : domains.named(named);
  if (domain == nullptr && !named.empty())
    throw Refused("invalid", "there is no domain " + text::quote(named));
  if (domain == nullptr) domain = domains.of_peer(peer.uid, {});
  return domain != nullptr ? domain->name : "";
}

// The refusal is the same whether or not the domain exists.
std::string domain_for_user(const Json& request, const server::Peer& peer, const std::string& own,
                            const config::Domains& domains) {
  std::string named = server::text_of(request, "domain", "");
  if (named.empty() || named == (own.empty() ? config::kHostDomain : own)) return own;
  const config::Domain* const domain = domains.named(named);
  if (domain != nullptr && domain->has_member(peer.uid, peer.groups)) return named;
  throw Refused("forbidden",
                fmt::format("{} is not in a domain named {}", peer.describe(), text::quote(named)));
}

}  // namespace

DomainAuthenticator::Pass DomainAuthenticator::admit(const server::Peer& peer) const {
  const std::shared_ptr<const config::Config> config = hosting_.config();
  const Role role = server::role_of(peer, config->access);
  if (role == Role::admin) return {role, ""};
  if (const config::Domain* const domain = config->domains->of_peer(peer.uid, peer.groups))
    return {Role::user, domain->name};
  const config::PrincipalPtr principal = config->principals.of_peer(peer.uid, peer.groups);
  return role == Role::stranger && principal ? Pass{Role::producer, principal->domain} : Pass{role, ""};
}

std::string DomainAuthenticator::direct(const Json& request, const server::Peer& peer,
                                        const Pass& pass) const {
  const std::shared_ptr<const config::Config> config = hosting_.config();
  const bool is_admin = pass.role == Role::admin;
  // A connection can be held open across the reload that shuts its caller out.
  if (const Pass now = admit(peer); now.role < pass.role || now.domain != pass.domain)
    throw Refused("forbidden", "the config has changed what " + peer.describe() + " may do");
  std::string domain = is_admin ? domain_for_admin(request, peer, *config->domains)
                                : domain_for_user(request, peer, pass.domain, *config->domains);
  if (is_admin) check_scan_is_for(domain, request, *config->domains);
  if (hosting_.hosted(domain).core.is_down() && request["op"] != "reload")
    throw Refused("unavailable", "there is no room for a new segment; see allotd's log");
  return domain;
}

std::string domain_for(const config::Domains& domains, const std::vector<std::string>& quotas) {
  const auto owned = std::ranges::find_if(
      quotas, [&](const std::string& quota) { return domains.of_quota(quota) != nullptr; });
  if (owned == quotas.end()) return "";
  const std::string& domain = domains.of_quota(*owned)->name;
  for (const std::string& quota : quotas) {
    if (domains.may_spend(domain, quota)) continue;
    throw Refused("invalid",
                  fmt::format("one reserve stays within one domain, and {} is in {} while {} is not",
                              text::quote(*owned), domain, text::quote(quota)));
  }
  return domain;
}

}  // namespace allot::domains
