// What `parse` calls for each part of the config. All throw ConfigError.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/config/toml/section.hpp"

namespace allot::config {

// Where nobody can look at the text, the place of each of its keys is `file_name` alone.
enum class Lines : std::uint8_t { seen, unseen };
toml::table parse_toml(std::string_view text, const std::string& file_name, Lines lines = Lines::seen);

// Each of these is given its own section.
SegmentSettings read_segment(const Section& section, SegmentSettings defaults);
KeySettings read_keys(const Section& section, KeySettings defaults);
TemplateSettings read_templates(const Section& section);
LedgerSettings read_ledger(const Section& section);
AccessSettings read_access(const Section& section);
MonitorSettings read_monitor(const Section& section);
HttpSettings read_http(const Section& section);
std::filesystem::path read_key_file(const Section& section);
ReconcileJob read_reconcile_job(const Section& section, const Domains& domains);

// These read several.
// Also reads the rules, whose budgets are in the currency of [billing].
MeteringSettings read_metering(const Section& root, RuleSet& rules, const FleetPlanFacts& fleet = {});
std::shared_ptr<const LoadedFile> loaded_file(std::string_view text, const std::string& file_name,
                                              const Section& root, const MeteringSettings& metering);
// As `PriceList::toml` has it; that text as a catalog; and that text in place of the document's own prices.
std::string written_price_list(const toml::table& document, const billing::Catalog& catalog);
billing::Catalog read_price_list(const Section& root);
void swap_prices(toml::table& document, const std::string& price_list);
// Adds their fees to the catalog.
PlanRules read_plans(const Section& root, const RuleSet& rules, billing::Catalog& catalog);
// Adds each [[price]] to its meter.
void read_prices(const std::vector<Section>& sections, billing::Catalog& catalog);
std::vector<Webhook> read_webhooks(const Section& root);
// Needs the config's rules, segment, keys and metering.
Domains read_domains(const Section& root, const Config& config);
Principals read_principals(const Section& root, const std::shared_ptr<const Domains>& domains);
// Also refuses rules that need a fleet where there is none.
std::optional<FleetSettings> read_fleet(const Section& root, const RuleSet& rules);

// Keys that several sections have.
// In whole units of the currency's smallest.
std::optional<Decimal> read_money(const Section& section, std::string_view key,
                                  const billing::Catalog& catalog);
// A name with {tenant} as one part.
void check_tenant_pattern(const Section& section, std::string_view key, const std::string& pattern,
                          bool may_have_star);
// Quota names with no `*`.
std::vector<std::string> read_prefixes(const Section& section, std::string_view key);
// The domain that `domain` names; empty without that key.
std::string read_domain_of(const Section& section, const Domains& domains);

}  // namespace allot::config
