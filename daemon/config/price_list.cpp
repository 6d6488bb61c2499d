#include "daemon/config/price_list.hpp"

#include <sstream>

#include "billing/pricing/repricing.hpp"
#include "daemon/config/readers.hpp"

namespace allot::config {
namespace {

constexpr std::array kPriceTables{"price", "contract", "credit"};
constexpr const char* kPriceListPlace = "the price list";
// With more, all count as repriced, so that the list stays small.
constexpr std::size_t kMostRepricedTenants = 10'000;

std::set<std::string> repriced_since(const std::string& last, const Config& config,
                                     std::int64_t wall_ms) try {
  if (last.empty()) return {""};
  const toml::table document = parse_toml(last, kPriceListPlace, Lines::unseen);
  return billing::repriced_tenants(read_price_list(Section(document, kPriceListPlace)),
                                   *config.metering.catalog, absl::FromUnixMillis(wall_ms));
} catch (const ConfigError&) {
  return {""};
}

void copy_key(const toml::table& from, std::string_view key, toml::table& to) {
  to.erase(key);
  if (const toml::node* const value = from.get(key)) to.insert(key, *value);
}

}  // namespace

std::string written_price_list(const toml::table& document, const billing::Catalog& catalog) {
  toml::table billing{{"currency", catalog.currency}, {"currency_places", catalog.currency_places}};
  copy_key(*document["billing"].as_table(), "time_zone", billing);
  toml::table list{{"billing", std::move(billing)}};
  for (const char* key : kPriceTables) copy_key(document, key, list);
  copy_key(document, "meter", list);
  if (toml::array* const meters = list["meter"].as_array()) {
    for (toml::node& meter : *meters) meter.as_table()->erase("quota");
  }
  return (std::ostringstream() << list).str();
}

// A meter of its own keeps all that does not decide a price.
void swap_prices(toml::table& document, const std::string& price_list) {
  const toml::table list = parse_toml(price_list, kPriceListPlace, Lines::unseen);
  const billing::Catalog theirs = read_price_list(Section(list, kPriceListPlace));
  toml::table& billing = *document["billing"].as_table();
  if (billing["currency"].value_or(billing::Catalog().currency) != theirs.currency ||
      !list["billing"].is_table())
    throw ConfigError(kPriceListPlace, "it is in another currency");
  copy_key(*list["billing"].as_table(), "time_zone", billing);
  for (const char* key : kPriceTables) copy_key(list, key, document);
  if (theirs.meters.empty()) return;
  toml::array& meters = *document.emplace<toml::array>("meter").first->second.as_array();
  for (const toml::node& node : *list["meter"].as_array()) {
    const toml::table& meter = *node.as_table();
    const auto own = std::find_if(meters.begin(), meters.end(), [&](const toml::node& each) {
      return (*each.as_table())["name"] == meter["name"].value_or(std::string());
    });
    if (own == meters.end()) {
      meters.push_back(meter);
      continue;
    }
    for (const char* key : {"dimensions", "free"}) copy_key(meter, key, *own->as_table());
  }
}

bool sets_prices(const Config& config) {
  const BillingHost* const billing = config.fleet ? config.fleet->billing_host("", "*") : nullptr;
  return billing == nullptr || billing->host == config.fleet->host;
}

PriceList next_price_list(const Config& config, const PriceList& last, std::int64_t wall_ms) {
  // Such a fleet has no meters, and its hosts must agree on which balances stand.
  if (config.fleet && config.fleet->billing_host("", "*") == nullptr) return {};
  if (!sets_prices(config)) return last.host.empty() ? PriceList() : last;
  const std::string host = config.fleet ? config.fleet->host : "";
  // With no budget, usage takes credit and is charged to nothing. So its return must reprice everyone.
  if (config.own_prices.empty()) return {last.changes};
  if (last.toml == config.own_prices && last.host == host) return last;
  PriceList next{last.changes, host, config.own_prices};
  auto& [last_ms, repriced_ms] = next.changes;
  last_ms = std::max(last_ms + 1, wall_ms);
  for (const std::string& tenant : repriced_since(last.toml, config, wall_ms)) repriced_ms[tenant] = last_ms;
  if (next.changes.last_repricing_ms("") == last_ms || repriced_ms.size() > kMostRepricedTenants)
    repriced_ms = {{"", last_ms}};
  return next;
}

}  // namespace allot::config
