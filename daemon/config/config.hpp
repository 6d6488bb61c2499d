#pragma once

#include "daemon/config/fleet.hpp"
#include "daemon/config/fleet_plans.hpp"
#include "daemon/config/metering.hpp"
#include "daemon/config/price_list.hpp"
#include "daemon/config/principals.hpp"
#include "daemon/config/rules/domains.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/config/rules/rule.hpp"
#include "daemon/config/rules/rule_set.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/config/toml/error.hpp"
#include "daemon/config/webhooks.hpp"

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace allot::config {

inline constexpr std::size_t kMaxConfigBytes = 64 << 20;

struct Config {
  // Null if no quota or template matches. Unlike `rules`, it has what a meter, a tenant and its plan change.
  [[nodiscard]] std::shared_ptr<const Rule> rule_for(std::string_view name,
                                                     const TenantsAt& tenants = {}) const;
  // The quotas that are not templates, parents first.
  [[nodiscard]] std::vector<std::string> exact_names() const;

  RuleSet rules;
  SegmentSettings segment;
  KeySettings keys;
  TemplateSettings templates;
  LedgerSettings ledger;
  AccessSettings access;
  std::vector<ReconcileJob> reconcile;
  MeteringSettings metering;
  Principals principals;
  std::optional<HttpSettings> http;
  std::optional<FleetSettings> fleet;
  MonitorSettings monitor;
  std::vector<Webhook> webhooks;
  std::filesystem::path key_file;  // empty: no encryption
  std::shared_ptr<const Domains> domains = std::make_shared<const Domains>();
  std::string domain;  // in a domain's config: which, or empty for the host's own

  std::string own_prices;  // the file's, as `PriceList::toml`; empty with no budget
  PriceList price_list;    // see `with_terms`

  // Only with a [fleet]. See `with_terms`.
  std::shared_ptr<const LoadedFile> file;
  FleetPlans fleet_plans;
  std::map<std::string, std::string> unusable_plans;  // each with the reason
};

// What one domain runs with. The host's own has an empty name.
std::shared_ptr<const Config> config_of_domain(const std::shared_ptr<const Config>& whole,
                                               const std::string& domain);

// Both throw ConfigError.
Config load(const std::filesystem::path& path);
Config parse(std::string_view text, const std::string& file_name);

}  // namespace allot::config
