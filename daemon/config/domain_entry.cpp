#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::config {
namespace {

// It names a folder, and comes before a colon in an id.
std::string read_domain_name(const Section& section) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789-_";
  constexpr std::size_t kMaxBytes = 32;
  std::string name = section.required("name", section.string("name"));
  if (name.empty() || name.size() > kMaxBytes || name.find_first_not_of(kLetters) != std::string::npos ||
      name.front() == '-') {
    section.fail("name", fmt::format("{} cannot name a domain; use up to {} of a-z, 0-9, _ and -",
                                     text::quote(name), kMaxBytes));
  }
  if (name == kHostDomain)
    section.fail("name", R"("host" stands for all that is in no domain; use another name)");
  return name;
}

std::vector<std::string> read_domain_prefixes(const Section& section, const RuleSet& rules) {
  std::vector<std::string> prefixes = read_prefixes(section, "quotas");
  for (const std::string& prefix : prefixes) {
    if (std::ranges::none_of(rules.all(),
                             [&](const auto& rule) { return can_lie_under(rule->name, prefix); }))
      section.fail("quotas", "quotas: no [[quota]] is at or under " + text::quote(prefix));
    const auto covers = [&](const std::string& other) { return is_at_or_under(prefix, other); };
    if (std::ranges::count_if(prefixes, covers) > 1)
      section.fail("quotas", fmt::format("quotas: another prefix here covers {}", text::quote(prefix)));
  }
  return prefixes;
}

Domain read_domain(const Section& section, const Config& config) {
  section.allow({"name", "users", "groups", "quotas", "tenants", "segment", "keys"});
  if (!section.has("quotas") && !section.has("tenants"))
    section.fail("quotas", R"([[domain]] needs quotas, a list of prefixes like ["tokens/acme"])");
  SegmentSettings segment = small_segment(config.segment.hosted_domains - 1);
  segment.directory = config.segment.directory;
  return {.name = read_domain_name(section),
          .users = section.user_ids("users"),
          .groups = section.group_ids("groups"),
          .prefixes = read_domain_prefixes(section, config.rules),
          .tenants = section.strings("tenants"),
          .segment = read_segment(section.table("segment"), segment),
          .keys = read_keys(section.table("keys"), {.retention = config.keys.retention}),
          .place = section.place("name")};
}

void check_apart(const Section& section, const Domain& domain, const Domain& earlier) {
  if (domain.name == earlier.name)
    section.fail("name", "there is already a [[domain]] of that name, at " + earlier.place);
  const auto check = [&](std::string_view key, const auto& ours, const auto& theirs) {
    if (const auto both = std::ranges::find_first_of(ours, theirs); both != ours.end()) {
      section.fail(key, fmt::format("{}: {} is already in the domain {}", key,
                                    text::printable(fmt::format("{}", *both)), earlier.name));
    }
  };
  check("users", domain.users, earlier.users);
  check("groups", domain.groups, earlier.groups);
  check("tenants", domain.tenants, earlier.tenants);
}

}  // namespace

std::vector<std::string> read_prefixes(const Section& section, std::string_view key) {
  std::vector<std::string> prefixes = section.strings(key);
  for (const std::string& prefix : prefixes) {
    std::optional<std::string> problem = name_problem(prefix);
    if (prefix.find('*') != std::string::npos) problem = "a prefix covers all below it, and has no *";
    if (problem)
      section.fail(key, fmt::format("{}: {} is not a prefix: {}", key, text::quote(prefix), *problem));
  }
  return prefixes;
}

Domains read_domains(const Section& root, const Config& config) {
  std::vector<Domain> domains;
  for (const Section& section : root.tables("domain")) {
    if (domains.size() == kMaxDomains)
      section.fail("name", fmt::format("a daemon can have {} domains", kMaxDomains));
    Domain domain = read_domain(section, config);
    for (const Domain& earlier : domains) check_apart(section, domain, earlier);
    domains.push_back(std::move(domain));
  }
  return {std::move(domains), config.metering.quotas};
}

std::string read_domain_of(const Section& section, const Domains& domains) {
  std::string name = section.string("domain").value_or("");
  if (section.has("domain") && domains.named(name) == nullptr)
    section.fail("domain", "there is no [[domain]] named " + text::quote(name));
  return name;
}

}  // namespace allot::config
