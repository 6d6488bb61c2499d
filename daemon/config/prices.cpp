#include "daemon/config/prices.hpp"

#include "base/text/printable.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::config {
namespace {

using billing::Model;

// A date or a time with no offset is on the tenant's clock.
absl::Time read_start(const Section& section, const absl::TimeZone& zone) {
  const toml::node* node = section.node("from");
  if (!node) return absl::InfinitePast();
  if (const auto date = node->value_exact<toml::date>()) {
    return absl::FromCivil(absl::CivilDay(date->year, date->month, date->day), zone);
  }
  if (const auto at = node->value_exact<toml::date_time>()) {
    const absl::CivilSecond civil(at->date.year, at->date.month, at->date.day, at->time.hour, at->time.minute,
                                  at->time.second);
    return absl::FromCivil(civil, at->offset ? absl::FixedTimeZone(at->offset->minutes * 60) : zone) +
           absl::Nanoseconds(at->time.nanosecond);
  }
  if (const auto time = billing::parse_timestamp(node->value_or(std::string_view()))) return *time;
  section.fail("from", "from must be a date or a time, like 2024-01-01 or 2024-01-01T00:00:00Z");
}

std::vector<billing::Tier> read_tiers(const Section& section) {
  const std::vector<Section> entries = section.tables("tiers");
  if (entries.empty())
    section.fail("tiers",
                 R"(this model needs tiers, like [{ up_to = 5, unit_price = "7" }, { unit_price = "6" }])");
  std::vector<billing::Tier> tiers;
  for (const Section& entry : entries) {
    entry.allow({"up_to", "unit_price", "flat_fee"});
    const auto up_to = read_decimal(entry, "up_to");
    if (up_to.has_value() == (&entry == &entries.back()))
      entry.fail("up_to", "each tier but the last needs up_to, and the last has none");
    if (up_to && *up_to <= (tiers.empty() ? Decimal() : *tiers.back().up_to)) {
      entry.fail("up_to", "up_to must be above 0, and rise from tier to tier");
    }
    tiers.push_back({up_to, entry.required("unit_price", read_decimal(entry, "unit_price")),
                     read_decimal(entry, "flat_fee").value_or(0)});
  }
  return tiers;
}

void read_terms(const Section& section, billing::Price& price) {
  const auto model = section.choice("model", {"unit", "graduated", "volume", "package"});
  price.model =
      static_cast<Model>(section.has("tiers") ? section.required("model", model) : model.value_or(0));
  const bool tiered = price.model == Model::graduated || price.model == Model::volume;
  const bool packaged = price.model == Model::package;
  for (const auto& [key, used] : {std::pair("tiers", tiered),
                                  {"unit_price", price.model == Model::unit},
                                  {"package_size", packaged},
                                  {"package_price", packaged}}) {
    if (section.has(key) && !used)
      section.fail(key, fmt::format("{} has no meaning in this price's model", key));
  }
  price.free_units = read_decimal(section, "free_units").value_or(0);
  if (tiered) {
    price.tiers = read_tiers(section);
    return;
  }
  const char* key = packaged ? "package_price" : "unit_price";
  price.tiers = {{.unit_price = section.required(key, read_decimal(section, key))}};
  if (!packaged) return;
  price.package_size = section.required("package_size", read_decimal(section, "package_size"));
  if (price.package_size.sign() == 0) section.fail("package_size", "package_size must be above 0");
}

void check_distinct(const Section& section, const billing::Price& price,
                    const std::vector<billing::Price>& others) {
  for (const billing::Price& other : others) {
    if (other.version == price.version) {
      section.fail("version",
                   fmt::format("this meter already has a price of version {}", text::quote(price.version)));
    }
    if (other.tenant == price.tenant && other.from == price.from) {
      section.fail("from", fmt::format("version {} starts at the same time; give each its own from",
                                       text::quote(other.version)));
    }
  }
}

}  // namespace

std::optional<Decimal> read_decimal(const Section& section, std::string_view key) {
  const toml::node* node = section.node(key);
  if (!node) return std::nullopt;
  if (node->is_floating_point()) {
    section.fail(
        key, fmt::format(R"(write {} in quotes, like "6.50": a bare fraction in TOML is not exact)", key));
  }
  auto value = node->is_integer() ? Decimal(node->as_integer()->get())
                                  : Decimal::parse(node->value_or(std::string_view()));
  if (!value || value->sign() < 0) {
    section.fail(
        key, fmt::format(R"({} must be a decimal like "6.50", not negative, of up to {} digits each side)",
                         key, Decimal::kMaxInputDigits));
  }
  return value;
}

void read_price(const Section& section, billing::Catalog& catalog) {
  section.allow({"meter", "version", "tenant", "from", "model", "unit_price", "tiers", "package_size",
                 "package_price", "free_units"});
  billing::Price price{.meter = section.required("meter", section.label("meter")),
                       .version = section.required("version", section.label("version")),
                       .tenant = section.label("tenant").value_or("")};
  const auto meter = catalog.meters.find(price.meter);
  if (meter == catalog.meters.end())
    section.fail("meter", "there is no [[meter]] named " + text::quote(price.meter));
  price.from = read_start(section, catalog.zone_of(price.tenant));
  read_terms(section, price);
  // A list price is compared with all the others, and a tenant's only with its own and the list's.
  auto& by_tenant = meter->second.prices;
  auto& prices = by_tenant[price.tenant];
  if (price.tenant.empty()) {
    for (const auto& [tenant, others] : by_tenant) check_distinct(section, price, others);
  } else {
    check_distinct(section, price, prices);
    if (const auto listed = by_tenant.find(""); listed != by_tenant.end())
      check_distinct(section, price, listed->second);
  }
  prices.insert(std::ranges::upper_bound(prices, price.from, {}, &billing::Price::from), price);
}

}  // namespace allot::config
