#include "daemon/config/fleet.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/network.hpp"
#include "daemon/config/readers.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::config {
namespace {

std::string host_name_rule() {
  return fmt::format("a host's name has 1 to {} letters, digits, dots, hyphens and underscores",
                     kMaxHostNameBytes);
}

std::string read_host_name(const Section& section) {
  std::string name = section.required("host", section.string("host"));
  if (!is_host_name(name)) section.fail("host", host_name_rule());
  return name;
}

// A secret or a certificate must not seem to protect what it does not.
void check_transport(const Section& section, std::string_view key, const Url& url, bool has_secret) {
  const bool allowed = section.boolean("allow_plaintext").value_or(false);
  if (url.secure) return;
  if (section.has("ca_file") || section.has("certificate"))
    section.fail(key,
                 fmt::format("{} has no TLS, so it has no use for a certificate; write https://", url.text));
  if (has_secret && !url.loopback && !allowed) {
    section.fail(key,
                 fmt::format("a secret would cross the network to {} in the clear; write https://, or set "
                             "allow_plaintext = true",
                             url.text));
  }
}

ClientTls read_client_tls(const Section& section) {
  ClientTls tls{.ca_file = section.path("ca_file").value_or("")};
  std::tie(tls.certificate, tls.private_key) = read_certificate(section);
  return tls;
}

void read_etcd(const Section& section, FleetSettings& fleet) {
  using namespace std::chrono_literals;
  fleet.tls = read_client_tls(section);
  fleet.user = section.string("user").value_or("");
  fleet.password_file = section.path("password_file").value_or("");
  if (fleet.user.empty() != fleet.password_file.empty())
    section.fail("user", "user and password_file go together");
  for (const std::string& written : section.strings("endpoints")) {
    const Url url = read_url(section, "endpoints", written);
    check_transport(section, "endpoints", url, !fleet.user.empty());
    fleet.endpoints.push_back(url.text);
  }
  if (fleet.endpoints.empty())
    section.fail("endpoints", "[fleet] needs endpoints, the client addresses of etcd's members");
  fleet.prefix = section.string("prefix").value_or(fleet.prefix);
  if (!fleet.prefix.ends_with('/') || text::has_control_character(fleet.prefix))
    section.fail("prefix", R"(prefix ends with a slash, like "/allot/")");
  fleet.timeout = section.duration("timeout", 50ms, 30s).value_or(fleet.timeout);
  fleet.lease =
      std::chrono::ceil<std::chrono::seconds>(section.duration("lease", 1s, 10min).value_or(fleet.lease));
  fleet.compact_every = section.duration("compact_every", 1s);
}

BillingHost read_billing_host(const Section& section, const FleetSettings& fleet) {
  section.allow({"host", "domain", "tenants", "url", "token_file", "ca_file", "allow_plaintext"});
  BillingHost billing{.host = read_host_name(section),
                      .domain = section.string("domain").value_or(""),
                      .token_file = section.path("token_file").value_or(""),
                      .tls = read_client_tls(section)};
  for (const std::string& tenant :
       section.has("tenants") ? section.strings("tenants") : std::vector<std::string>{"*"})
    billing.tenants.insert(tenant);
  if (billing.tenants.empty()) section.fail("tenants", "tenants is a list that is not empty");
  if (billing.host != fleet.host && !(section.has("url") && section.has("token_file")))
    section.fail("host", "[[fleet.billing]] needs url and token_file, to send facts to that host");
  if (const auto written = section.string("url")) {
    const Url url = read_url(section, "url", *written);
    check_transport(section, "url", url, true);
    billing.url = url.text;
  }
  for (const BillingHost& other : fleet.billing) {
    if (other.domain != billing.domain) continue;
    if (other.host == billing.host) section.fail("host", "that host already has a [[fleet.billing]]");
    for (const std::string& tenant : billing.tenants) {
      if (other.tenants.contains(tenant))
        section.fail("tenants", fmt::format("{} is already billed on {}", text::quote(tenant), other.host));
    }
  }
  return billing;
}

void read_billing_hosts(const Section& root, const Section& section, FleetSettings& fleet) {
  for (const Section& entry : section.tables("billing"))
    fleet.billing.push_back(read_billing_host(entry, fleet));
  std::set<std::string> domains;
  const auto has_fee = [](const Section& plan) { return plan.decimal("fee").value_or(0).sign() != 0; };
  if (root.has("meter") || std::ranges::any_of(root.tables("plan"), has_fee)) domains.insert("");
  for (const BillingHost& billing : fleet.billing) domains.insert(billing.domain);
  for (const std::string& domain : domains) {
    if (fleet.billing_host(domain, "*") != nullptr) continue;
    section.fail("billing", fmt::format("a fleet with meters or fees must say where invoices are made: add a "
                                        "[[fleet.billing]] with a host{} and no list of tenants",
                                        domain.empty() ? "" : ", the domain " + text::quote(domain)));
  }
}

[[noreturn]] void refuse_placement(const Rule& rule, std::string_view key, std::string_view reason) {
  throw ConfigError(rule.place_of(key), fmt::format("quota {}: {}", text::quote(rule.name), reason));
}

void check_placement(const Rule& rule, const RuleSet& rules) {
  if (!rule.home.empty() && !is_host_name(rule.home)) refuse_placement(rule, "home", host_name_rule());
  std::string home = rule.home;
  std::shared_ptr<const Rule> parent;
  for (std::string_view name = rule.name; name.find('/') != std::string_view::npos;) {
    name = name.substr(0, name.rfind('/'));
    const std::shared_ptr<const Rule> above = rules.find(name);
    if (!parent) parent = above;
    if (!above || above->home.empty()) continue;
    if (!home.empty() && home != above->home) {
      refuse_placement(rule, "home",
                       fmt::format("no host could serve it, as {} above it is at home on {}",
                                   text::quote(name), text::printable(above->home)));
    }
    home = above->home;
  }
  if (rule.guarantee != 0 && parent && parent->scope == Scope::fleet && rule.home.empty()) {
    refuse_placement(rule, "guarantee",
                     "a guarantee out of a fleet's quota needs a home, or every host would set it aside");
  }
}

}  // namespace

bool is_host_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxHostNameBytes &&
         std::ranges::all_of(name, is_host_name_character);
}

const BillingHost* FleetSettings::billing_host(std::string_view domain, std::string_view tenant) const {
  for (const std::string_view name : {tenant, std::string_view("*")}) {
    for (const BillingHost& each : billing) {
      if (each.domain == domain && each.tenants.contains(name)) return &each;
    }
  }
  return nullptr;
}

std::optional<FleetSettings> read_fleet(const Section& root, const RuleSet& rules) {
  if (!root.has("fleet")) {
    for (const auto& rule : rules.all()) {
      if (rule->scope == Scope::fleet) refuse_placement(*rule, "scope", R"(scope = "fleet" needs a [fleet])");
      if (!rule->home.empty()) refuse_placement(*rule, "home", "home needs a [fleet], which names this host");
    }
    return std::nullopt;
  }
  const Section section = root.table("fleet");
  section.allow({"host", "endpoints", "prefix", "ca_file", "certificate", "private_key", "user",
                 "password_file", "allow_plaintext", "timeout", "lease", "compact_every", "billing"});
  FleetSettings fleet{.host = read_host_name(section)};
  read_etcd(section, fleet);
  read_billing_hosts(root, section, fleet);
  for (const auto& rule : rules.all()) check_placement(*rule, rules);
  return fleet;
}

}  // namespace allot::config
