#include "daemon/config/metering.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace allot::config {
namespace {

std::optional<billing::Period> read_period(const Section& section, std::string_view key) {
  const auto written = section.string(key);
  if (!written) return std::nullopt;
  const auto period = billing::parse_period(*written);
  if (!period) section.fail(key, fmt::format(R"({} must be a month, like "2024-09")", key));
  return period;
}

void read_billing(const Section& section, billing::Catalog& catalog, MeteringSettings& settings) {
  using namespace std::chrono_literals;
  section.allow({"currency", "currency_places", "issuer", "time_zone", "lateness", "idle_after", "max_future",
                 "close_every", "roll_up_every", "max_quota_lag", "tenant_queue", "total_queue", "budget"});
  catalog.currency = section.string("currency").value_or(catalog.currency);
  if (catalog.currency.size() != 3 || !std::ranges::all_of(catalog.currency, absl::ascii_isupper)) {
    section.fail("currency", R"(currency must be three capital letters, like "USD")");
  }
  catalog.currency_places = static_cast<int>(
      section.integer("currency_places", 0, 18).value_or(billing::places_of_currency(catalog.currency)));
  catalog.budget = section.label("budget").value_or("");
  if (!catalog.budget.empty()) check_tenant_pattern(section, "budget", catalog.budget, false);
  catalog.issuer = section.label("issuer").value_or("");
  catalog.zone = section.time_zone("time_zone").value_or(catalog.zone);
  if (const auto span = section.duration("lateness")) catalog.lateness = absl::FromChrono(*span);
  if (const auto span = section.duration("idle_after")) catalog.idle_after = absl::FromChrono(*span);
  if (const auto span = section.duration("max_future")) catalog.max_future = absl::FromChrono(*span);
  settings.close_every = section.duration("close_every", 100ms);
  settings.roll_up_every = section.duration("roll_up_every", 100ms, 24h).value_or(settings.roll_up_every);
  settings.max_quota_lag = section.duration("max_quota_lag", 1ms).value_or(settings.max_quota_lag);
  settings.tenant_queue_bytes = section.amount("tenant_queue", 1024).value_or(settings.tenant_queue_bytes);
  settings.total_queue_bytes = section.amount("total_queue", 1024).value_or(settings.total_queue_bytes);
}

void check_budget(const Section& root, const RuleSet& rules, const billing::Catalog& catalog) {
  const std::string any_tenant = billing::quota_for(catalog.budget, "*");
  const Section section = root.table("billing");
  if (!rules.find(any_tenant))
    section.fail("budget", fmt::format(R"(budget needs a [[quota]] named {}, with kind = "budget")",
                                       text::quote(any_tenant)));
  const auto is_prepaid = [](const auto& plan) { return plan.second.prepaid; };
  for (const auto& rule : rules.all()) {
    if (!lies_on_path_of(rule->name, catalog.budget)) continue;
    if (!rule->is_budget())
      throw ConfigError(rule->place, fmt::format(R"(quota {} counts money, so it needs kind = "budget")",
                                                 text::quote(rule->name)));
    if (root.has("fleet") && rule->scope != Scope::fleet &&
        name_parts(rule->name).size() == name_parts(catalog.budget).size() &&
        std::ranges::any_of(catalog.plans, is_prepaid)) {
      throw ConfigError(
          rule->place,
          fmt::format(R"(quota {} needs scope = "fleet" and no home, since its pool counts prepaid credit)",
                      text::quote(rule->name)));
    }
  }
  for (const auto& [name, meter] : catalog.meters) {
    if (!meter.quota.empty() && lies_on_path_of(billing::quota_for(meter.quota, "*"), catalog.budget))
      section.fail("budget",
                   fmt::format("the budget cannot also be the quota of meter {}", text::quote(name)));
  }
}

billing::Meter read_meter(const Section& section) {
  section.allow({"name", "unit", "aggregation", "unique_by", "dimensions", "schema_versions",
                 "meter_versions", "quota", "free"});
  billing::Meter meter{.name = section.required("name", section.label("name"))};
  meter.unit = section.label("unit").value_or(meter.unit);
  if (section.choice("aggregation", {billing::kSum, billing::kCount, billing::kMax, billing::kUniqueCount})) {
    meter.aggregation = *section.string("aggregation");
  }
  meter.unique_by = section.label("unique_by").value_or("");
  if (meter.unique_by.empty() == (meter.aggregation == billing::kUniqueCount)) {
    section.fail("unique_by", R"(unique_by and aggregation = "unique_count" go together)");
  }
  meter.dimensions = section.strings("dimensions");
  for (const auto& [key, versions] :
       {std::pair("schema_versions", &meter.schema_versions), {"meter_versions", &meter.meter_versions}}) {
    if (section.has(key)) *versions = section.strings(key);
    if (versions->empty() || std::ranges::count(*versions, "") != 0)
      section.fail(key, fmt::format("{} cannot be empty", key));
  }
  meter.free = section.boolean("free").value_or(false);
  meter.quota = section.label("quota").value_or("");
  if (meter.quota.empty()) return meter;
  check_tenant_pattern(section, "quota", meter.quota, false);
  if (meter.aggregation != billing::kSum) section.fail("quota", "only a meter that sums can have a quota");
  return meter;
}

void read_contract(const Section& section, billing::Catalog& catalog) {
  section.allow({"tenant", "time_zone", "discount_percent"});
  const billing::Contract contract{section.time_zone("time_zone"),
                                   section.decimal("discount_percent").value_or(0)};
  if (contract.discount_percent > 100)
    section.fail("discount_percent", "discount_percent cannot be above 100");
  if (!catalog.contracts.emplace(section.required("tenant", section.label("tenant")), contract).second) {
    section.fail("tenant", "this tenant already has a [[contract]]");
  }
}

void read_credit(const Section& section, billing::Catalog& catalog) {
  section.allow({"tenant", "name", "amount", "from", "through"});
  const billing::Credit credit{section.required("name", section.label("name")),
                               section.required("amount", read_money(section, "amount", catalog)),
                               read_period(section, "from"), read_period(section, "through")};
  if (credit.from && credit.through && *credit.through < *credit.from)
    section.fail("through", "through is before from");
  auto& credits = catalog.contracts[section.required("tenant", section.label("tenant"))].credits;
  if (std::ranges::count(credits, credit.name, &billing::Credit::name) != 0) {
    section.fail("name", "this tenant already has a credit of that name");
  }
  credits.push_back(credit);
}

void read_contracts_and_prices(const Section& root, billing::Catalog& catalog) {
  for (const Section& section : root.tables("contract")) read_contract(section, catalog);
  for (const Section& section : root.tables("credit")) read_credit(section, catalog);
  read_prices(root.tables("price"), catalog);
}

}  // namespace

void check_tenant_pattern(const Section& section, std::string_view key, const std::string& pattern,
                          bool may_have_star) {
  if (const auto problem = name_problem(pattern))
    section.fail(key, fmt::format("{} cannot name a quota: {}", key, *problem));
  const auto parts = name_parts(pattern);
  if (std::ranges::count(parts, billing::kTenantPart) != 1 ||
      (!may_have_star && std::ranges::count(parts, "*") != 0) ||
      pattern.find(billing::kTenantPart) != pattern.rfind(billing::kTenantPart)) {
    section.fail(key, fmt::format(R"({} needs {{tenant}} as one whole part{}, like "tokens/{{tenant}}")", key,
                                  may_have_star ? "" : ", and no *"));
  }
  if (pattern.find('*') < pattern.find(billing::kTenantPart))
    section.fail(key, "a * may only come after {tenant}");
  for (const std::string_view part : parts) {
    if (part == billing::kTenantPart || part.find_first_of("{}") == std::string_view::npos) continue;
    section.fail(key, fmt::format("{} means nothing in {}, where only {{tenant}} is filled in; end the "
                                  "name before it, and all quotas below are billed",
                                  text::quote(part), key));
  }
}

billing::Catalog read_price_list(const Section& root) {
  billing::Catalog catalog;
  MeteringSettings unused;
  read_billing(root.table("billing"), catalog, unused);
  for (const Section& section : root.tables("meter")) {
    const billing::Meter meter = read_meter(section);
    catalog.meters.emplace(meter.name, meter);
  }
  read_contracts_and_prices(root, catalog);
  return catalog;
}

MeteringSettings read_metering(const Section& root, RuleSet& rules, const FleetPlanFacts& fleet) {
  MeteringSettings settings{.has_fleet_plans = !fleet.plans.empty()};
  auto catalog = std::make_shared<billing::Catalog>();
  read_billing(root.table("billing"), *catalog, settings);
  rules = RuleSet(root.tables("quota"), catalog->budget_places());
  check_guarantees(rules);
  PlanRules plans = read_plans(root, rules, *catalog);
  for (const Section& section : root.tables("meter")) {
    const billing::Meter meter = read_meter(section);
    if (!catalog->meters.emplace(meter.name, meter).second)
      section.fail("name", "there is already a [[meter]] of that name");
    if (meter.quota.empty()) continue;
    if (std::ranges::count(settings.quotas, meter.quota) != 0) {
      section.fail("quota", "another meter has this quota, so each commit would be billed twice");
    }
    const auto has_it = [&](const auto& plan) {
      return std::ranges::count(plan.second, meter.quota, &Rule::name) != 0;
    };
    // This finds a slip in the file, which has passed with its own plans.
    if (!settings.has_fleet_plans && !reaches_a_rule(rules, meter.quota) &&
        std::ranges::none_of(plans, has_it)) {
      section.fail("quota",
                   fmt::format("quota {} matches no [[quota]], so it would bill no commit; add one named {}",
                               text::quote(meter.quota), text::quote(billing::quota_for(meter.quota, "*"))));
    }
    settings.quotas.push_back(meter.quota);
  }
  read_contracts_and_prices(root, *catalog);
  if (!catalog->budget.empty()) {
    check_budget(root, rules, *catalog);
    settings.quotas.push_back(catalog->budget);
  }
  if (!settings.quotas.empty() || !catalog->plans.empty() || settings.has_fleet_plans) {
    settings.rules = std::make_shared<const TenantRules>(*catalog, settings.quotas, std::move(plans), fleet);
    catalog->levels_of = [tenant_rules = settings.rules, written = std::make_shared<const RuleSet>(rules)](
                             const ledger::Tenants* tenants, std::string_view name, std::int64_t now_ms) {
      return tenant_rules->levels_of(*written, name, {tenants, now_ms});
    };
  }
  if (!catalog->meters.empty() || settings.rules) settings.catalog = std::move(catalog);
  return settings;
}

}  // namespace allot::config
