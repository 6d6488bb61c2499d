#include "daemon/config/metering.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/prices.hpp"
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
                 "close_every", "roll_up_every", "max_quota_lag", "tenant_queue", "total_queue"});
  catalog.currency = section.string("currency").value_or(catalog.currency);
  if (catalog.currency.size() != 3 || !std::ranges::all_of(catalog.currency, absl::ascii_isupper)) {
    section.fail("currency", R"(currency must be three capital letters, like "USD")");
  }
  catalog.currency_places = static_cast<int>(
      section.integer("currency_places", 0, 18).value_or(billing::places_of_currency(catalog.currency)));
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

void check_meter_quota(const Section& section, const billing::Meter& meter) {
  if (const auto problem = name_problem(meter.quota))
    section.fail("quota", "quota cannot name a quota: " + *problem);
  const auto parts = name_parts(meter.quota);
  if (std::ranges::count(parts, billing::kTenantPart) != 1 || std::ranges::count(parts, "*") != 0 ||
      meter.quota.find(billing::kTenantPart) != meter.quota.rfind(billing::kTenantPart)) {
    section.fail("quota", R"(quota needs {tenant} as one whole part, and no *, like "tokens/{tenant}")");
  }
  for (const std::string_view part : parts) {
    if (part == billing::kTenantPart || part.find_first_of("{}") == std::string_view::npos) continue;
    section.fail("quota",
                 fmt::format("{} means nothing in quota, where only {{tenant}} is filled in; end the "
                             "name before it, and all quotas below are billed",
                             text::quote(part)));
  }
  if (meter.aggregation != billing::kSum) section.fail("quota", "only a meter that sums can have a quota");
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
  if (!meter.quota.empty()) check_meter_quota(section, meter);
  return meter;
}

void read_contract(const Section& section, billing::Catalog& catalog) {
  section.allow({"tenant", "time_zone", "discount_percent"});
  const billing::Contract contract{section.time_zone("time_zone"),
                                   read_decimal(section, "discount_percent").value_or(0)};
  if (contract.discount_percent > 100)
    section.fail("discount_percent", "discount_percent cannot be above 100");
  if (!catalog.contracts.emplace(section.required("tenant", section.label("tenant")), contract).second) {
    section.fail("tenant", "this tenant already has a [[contract]]");
  }
}

void read_credit(const Section& section, billing::Catalog& catalog) {
  section.allow({"tenant", "name", "amount", "from", "through"});
  const billing::Credit credit{section.required("name", section.label("name")),
                               section.required("amount", read_decimal(section, "amount")),
                               read_period(section, "from"), read_period(section, "through")};
  if (credit.amount != credit.amount.rounded(catalog.currency_places)) {
    section.fail("amount",
                 fmt::format("{} has {} decimal places", catalog.currency, catalog.currency_places));
  }
  if (credit.from && credit.through && *credit.through < *credit.from)
    section.fail("through", "through is before from");
  auto& credits = catalog.contracts[section.required("tenant", section.label("tenant"))].credits;
  if (std::ranges::count(credits, credit.name, &billing::Credit::name) != 0) {
    section.fail("name", "this tenant already has a credit of that name");
  }
  credits.push_back(credit);
}

}  // namespace

MeteringSettings read_metering(const Section& root, const RuleSet& rules) {
  MeteringSettings settings;
  auto catalog = std::make_shared<billing::Catalog>();
  read_billing(root.table("billing"), *catalog, settings);
  for (const Section& section : root.tables("meter")) {
    const billing::Meter meter = read_meter(section);
    if (!catalog->meters.emplace(meter.name, meter).second)
      section.fail("name", "there is already a [[meter]] of that name");
    if (meter.quota.empty()) continue;
    if (std::ranges::count(settings.quotas, meter.quota) != 0) {
      section.fail("quota", "another meter has this quota, so each commit would be billed twice");
    }
    if (!reaches_a_rule(rules, meter.quota)) {
      section.fail("quota",
                   fmt::format("quota {} matches no [[quota]], so it would bill no commit; add one named {}",
                               text::quote(meter.quota), text::quote(meter.quota_of("*"))));
    }
    settings.quotas.push_back(meter.quota);
  }
  for (const Section& section : root.tables("contract")) read_contract(section, *catalog);
  for (const Section& section : root.tables("credit")) read_credit(section, *catalog);
  for (const Section& section : root.tables("price")) read_price(section, *catalog);
  if (!settings.quotas.empty()) {
    settings.rules = std::make_shared<const MeteredRules>(*catalog);
    catalog->levels_of = [metered = settings.rules, written = std::make_shared<const RuleSet>(rules)](
                             std::string_view name) { return metered->levels_of(*written, name); };
  }
  if (!catalog->meters.empty()) settings.catalog = std::move(catalog);
  return settings;
}

}  // namespace allot::config
