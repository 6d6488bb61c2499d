#include "daemon/config/config.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"
#include "daemon/config/toml/nesting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace allot::config {
namespace {

void check_room(const Config& config, const Section& segment) {
  const std::vector<std::string> names = config.exact_names();
  const auto needed_by = [&](const std::string& domain_name) -> std::size_t {
    return std::ranges::count_if(
        names, [&](const std::string& name) { return config.domains->serves(domain_name, name); });
  };
  if (const std::size_t needed = needed_by(""); needed > config.segment.max_quotas) {
    segment.fail("max_quotas", fmt::format("the config names {} quotas, but max_quotas in [segment] is {}",
                                           needed, config.segment.max_quotas));
  }
  for (const Domain& domain : config.domains->all()) {
    if (const std::size_t needed = needed_by(domain.name); needed > domain.segment.max_quotas) {
      throw ConfigError(domain.place,
                        fmt::format("the domain has {} quotas, but max_quotas in its segment is {}", needed,
                                    domain.segment.max_quotas));
    }
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& file_name, Lines lines) {
  check_nesting(text, file_name);
  try {
    return lines == Lines::seen ? toml::parse(text) : toml::parse(text, file_name);
  } catch (const toml::parse_error& error) {
    std::string reason = text::printable(error.description());
    if (reason.find("not representable") != std::string::npos) {
      reason += fmt::format(" (the range of a limit is 0 to {})", kMaxLimit);
    }
    throw ConfigError(fmt::format("{}:{}", text::printable(file_name), error.source().begin.line), reason);
  }
}

std::shared_ptr<const Rule> Config::rule_for(std::string_view name, const TenantsAt& tenants) const {
  if (!metering.rules) return rules.find(name);
  // A plan must not give a domain another's quota.
  return metering.rules->find(rules, name, domains->serves(domain, name) ? tenants : TenantsAt());
}

std::vector<std::string> Config::exact_names() const {
  std::vector<std::string> names;
  for (const auto& rule : rules.all()) {
    if (!rule->is_template) names.push_back(rule->name);
  }
  return names;
}

std::shared_ptr<const Config> config_of_domain(const std::shared_ptr<const Config>& whole,
                                               const std::string& domain_name) {
  if (whole->domains->all().empty()) return whole;
  auto config = std::make_shared<Config>(*whole);
  config->domain = domain_name;
  config->rules = RuleSet({whole, &whole->rules}, whole->domains, domain_name);
  std::erase_if(config->reconcile, [&](const ReconcileJob& job) { return job.domain != domain_name; });
  if (const Domain* const domain = whole->domains->named(domain_name)) {
    config->segment = domain->segment;
    config->keys = domain->keys;
    config->access = {domain->users, domain->groups, whole->access.admins};
    if (config->ledger.archive) *config->ledger.archive /= "domains/" + domain_name;
  }
  return config;
}

Config parse(std::string_view text, const std::string& file_name) {
  const toml::table document = parse_toml(text, file_name);
  const Section root(document, file_name);
  root.allow({"quota",      "segment", "keys",    "templates", "ledger", "access",    "reconcile",
              "billing",    "meter",   "price",   "contract",  "credit", "principal", "http",
              "encryption", "fleet",   "monitor", "domain",    "plan",   "webhook"});
  Config config;
  config.metering = read_metering(root, config.rules);
  if (const auto& catalog = config.metering.catalog; catalog && !catalog->budget.empty())
    config.own_prices = written_price_list(document, *catalog);
  config.segment =
      read_segment(root.table("segment"),
                   root.has("domain") ? small_segment(root.tables("domain").size()) : SegmentSettings());
  config.keys = read_keys(root.table("keys"), KeySettings());
  config.templates = read_templates(root.table("templates"));
  config.ledger = read_ledger(root.table("ledger"));
  config.access = read_access(root.table("access"));
  config.webhooks = read_webhooks(root);
  config.domains = std::make_shared<const Domains>(read_domains(root, config));
  check_room(config, root.table("segment"));
  for (const Section& job : root.tables("reconcile"))
    config.reconcile.push_back(read_reconcile_job(job, *config.domains));
  config.principals = read_principals(root, config.domains);
  if (root.has("http")) config.http = read_http(root.table("http"));
  config.fleet = read_fleet(root, config.rules);
  if (config.fleet) config.file = loaded_file(text, file_name, root, config.metering);
  config.monitor = read_monitor(root.table("monitor"));
  config.key_file = read_key_file(root.table("encryption"));
  return config;
}

Config load(const std::filesystem::path& path) {
  const std::string place = text::printable(path.string());
  std::ifstream file(path, std::ios::binary);
  std::string content;
  for (std::array<char, 16'384> block{}; file;) {
    file.read(block.data(), block.size());
    content.append(block.data(), static_cast<std::size_t>(file.gcount()));
    if (content.size() > kMaxConfigBytes) {
      throw ConfigError(place, "the config is larger than " + text::format_bytes(kMaxConfigBytes));
    }
  }
  if (!file.eof()) throw ConfigError(place, fmt::format("cannot read the config: {}", std::strerror(errno)));
  return parse(content, path.string());
}

}  // namespace allot::config
