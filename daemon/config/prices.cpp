#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace allot::config {
namespace {

using billing::Model;

// A date or a time with no offset is on the tenant's clock.
std::optional<absl::Time> read_time(const Section& section, std::string_view key,
                                    const absl::TimeZone& zone) {
  const toml::node* node = section.node(key);
  if (!node) return std::nullopt;
  if (const auto date = node->value_exact<toml::date>()) {
    return absl::FromCivil(absl::CivilDay(date->year, date->month, date->day), zone);
  }
  if (const auto at = node->value_exact<toml::date_time>()) {
    const absl::CivilSecond civil(at->date.year, at->date.month, at->date.day, at->time.hour, at->time.minute,
                                  at->time.second);
    return absl::FromCivil(civil, at->offset ? absl::FixedTimeZone(at->offset->minutes * 60) : zone) +
           absl::Nanoseconds(at->time.nanosecond);
  }
  if (auto time = billing::parse_timestamp(node->value_or(std::string_view()))) return time;
  section.fail(key, fmt::format("{} must be a date or a time, like 2024-01-01 or 2024-01-01T00:00:00Z", key));
}

std::vector<billing::Tier> read_tiers(const Section& section) {
  const std::vector<Section> entries = section.tables("tiers");
  if (entries.empty())
    section.fail("tiers",
                 R"(this model needs tiers, like [{ up_to = 5, unit_price = "7" }, { unit_price = "6" }])");
  std::vector<billing::Tier> tiers;
  for (const Section& entry : entries) {
    entry.allow({"up_to", "unit_price", "flat_fee"});
    const auto up_to = entry.decimal("up_to");
    if (up_to.has_value() == (&entry == &entries.back()))
      entry.fail("up_to", "each tier but the last needs up_to, and the last has none");
    if (up_to && *up_to <= (tiers.empty() ? Decimal() : *tiers.back().up_to)) {
      entry.fail("up_to", "up_to must be above 0, and rise from tier to tier");
    }
    tiers.push_back({up_to, entry.required("unit_price", entry.decimal("unit_price")),
                     entry.decimal("flat_fee").value_or(0)});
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
  price.free_units = section.decimal("free_units").value_or(0);
  if (tiered) {
    price.tiers = read_tiers(section);
    return;
  }
  const char* key = packaged ? "package_price" : "unit_price";
  price.tiers = {{.unit_price = section.required(key, section.decimal(key))}};
  if (!packaged) return;
  price.package_size = section.required("package_size", section.decimal("package_size"));
  if (price.package_size.sign() == 0) section.fail("package_size", "package_size must be above 0");
}

billing::Dimensions read_where(const Section& section, const billing::Meter& meter) {
  billing::Dimensions where;
  if (!section.has("where")) return where;
  if (!section.node("where")->is_table())
    section.fail("where", R"(where must be a table, like { model = "small" })");
  for (const auto& [key, value] : *section.node("where")->as_table()) {
    if (std::ranges::count(meter.dimensions, key.str()) == 0) {
      section.fail("where", fmt::format("{} is not among the dimensions of meter {}", text::quote(key.str()),
                                        text::quote(meter.name)));
    }
    if (!value.is_string())
      section.fail("where", fmt::format("write the value of {} in quotes", text::quote(key.str())));
    where.emplace(key.str(), value.as_string()->get());
  }
  return where;
}

void check_distinct(const Section& section, const billing::Price& price,
                    const std::vector<billing::Price>& others) {
  for (const billing::Price& other : others) {
    if (other.where != price.where) continue;
    if (other.version == price.version) {
      section.fail("version",
                   fmt::format("this meter already has a price of version {}", text::quote(price.version)));
    }
    if (other.tenant == price.tenant && other.from == price.from) {
      section.fail(
          "from",
          fmt::format("it ties with version {}, which starts at the same time; give each its own from",
                      text::quote(other.version)));
    }
  }
}

// The dimensions of usage that both would match, if neither names more and they are not versions of one
// price.
std::optional<billing::Dimensions> tie_of(const billing::Price& one, const billing::Price& other) {
  if (one.where.size() != other.where.size() || one.until <= other.from || other.until <= one.from)
    return std::nullopt;
  const auto differs = [&](const auto& named) {
    const auto theirs = other.where.find(named.first);
    return theirs != other.where.end() && theirs->second != named.second;
  };
  if (one.where == other.where || std::ranges::any_of(one.where, differs)) return std::nullopt;
  billing::Dimensions both = one.where;
  both.insert(other.where.begin(), other.where.end());
  return both;
}

void check_ties(const Section& section, const billing::Price& price,
                const std::vector<billing::Price>& others) {
  for (const billing::Price& other : others) {
    const std::optional<billing::Dimensions> both = tie_of(price, other);
    if (!both) continue;
    absl::Time settled_until = std::max(price.from, other.from);
    for (const billing::Price& closer : std::views::reverse(others)) {
      if (closer.where.size() > price.where.size() && closer.matches(*both) && closer.from <= settled_until)
        settled_until = std::max(settled_until, closer.until);
    }
    if (settled_until >= std::min(price.until, other.until)) continue;
    section.fail(
        "where",
        fmt::format("version {} ({}) ties with version {} ({}) of meter {}; add a price that names both",
                    text::quote(price.version), text::printable(billing::describe(price.where)),
                    text::quote(other.version), text::printable(billing::describe(other.where)),
                    text::quote(price.meter)));
  }
}

billing::Price read_price(const Section& section, billing::Catalog& catalog) {
  section.allow({"meter", "version", "tenant", "from", "model", "unit_price", "tiers", "package_size",
                 "package_price", "free_units", "where", "until"});
  billing::Price price{.meter = section.required("meter", section.label("meter")),
                       .version = section.required("version", section.label("version")),
                       .tenant = section.label("tenant").value_or("")};
  const auto meter = catalog.meters.find(price.meter);
  if (meter == catalog.meters.end())
    section.fail("meter", "there is no [[meter]] named " + text::quote(price.meter));
  const absl::TimeZone zone = catalog.calendar_of(price.tenant).zone;
  price.from = read_time(section, "from", zone).value_or(price.from);
  price.until = read_time(section, "until", zone).value_or(price.until);
  if (price.until <= price.from) section.fail("until", "until must be after from");
  price.where = read_where(section, meter->second);
  meter->second.is_priced_by_dimension |= !price.where.empty();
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
  prices.insert(std::ranges::upper_bound(prices, price, &billing::Price::wins_over), price);
  return price;
}

}  // namespace

void read_prices(const std::vector<Section>& sections, billing::Catalog& catalog) {
  std::vector<billing::Price> prices;
  prices.reserve(sections.size());
  for (const Section& section : sections) prices.push_back(read_price(section, catalog));
  std::set<absl::Time> changes;
  for (std::size_t index = 0; index < prices.size(); ++index) {
    const billing::Price& price = prices[index];
    check_ties(sections[index], price, catalog.meters.at(price.meter).prices.at(price.tenant));
    changes.insert({price.from, price.until});
  }
  catalog.price_changes.assign(changes.begin(), changes.end());
}

}  // namespace allot::config
