#include "billing/pricing/price.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace allot::billing {
namespace {

constexpr std::array<std::string_view, 4> kModelNames{"unit", "graduated", "volume", "package"};

std::vector<Step> rate_graduated(const std::vector<Tier>& tiers, const Decimal& after,
                                 const Decimal& through) {
  std::vector<Step> steps;
  Decimal bottom;
  for (const Tier& tier : tiers) {
    const Decimal first = std::max(bottom, after);
    const Decimal top = tier.up_to ? std::min(*tier.up_to, through) : through;
    if (top > first) steps.push_back({top - first, tier.unit_price, after <= bottom ? tier.flat_fee : 0});
    bottom = top;
  }
  return steps;
}

}  // namespace

std::vector<Step> rate(const Price& price, const UnitRange& units) {
  const auto billable = [&](const Decimal& quantity) {
    return std::max(quantity - price.free_units, Decimal());
  };
  const Decimal after = billable(units.after);
  const Decimal through = billable(units.through);
  if (through <= after) return {};
  if (price.model == Model::graduated) return rate_graduated(price.tiers, after, through);
  const Tier& tier = *std::ranges::find_if(
      price.tiers, [&](const Tier& each) { return !each.up_to || billable(units.whole) <= *each.up_to; });
  const Decimal count = price.model == Model::package ? through.covering_count(price.package_size) -
                                                            after.covering_count(price.package_size)
                                                      : through - after;
  if (count.sign() == 0) return {};
  return {{count, tier.unit_price, units.fee_paid ? 0 : tier.flat_fee}};
}

Decimal total(const std::vector<Step>& steps) {
  Decimal sum;
  for (const Step& step : steps) sum += step.amount();
  return sum;
}

std::optional<Model> parse_model(std::string_view name) {
  const auto* found = std::ranges::find(kModelNames, name);
  if (found == kModelNames.end()) return std::nullopt;
  return static_cast<Model>(found - kModelNames.begin());
}

nlohmann::json terms_of(const Price& price) {
  nlohmann::json terms;
  terms["model"] = kModelNames[static_cast<std::size_t>(price.model)];
  if (price.free_units.sign() != 0) terms["free_units"] = price.free_units.text();
  if (price.model == Model::package) terms["package_size"] = price.package_size.text();
  for (const Tier& tier : price.tiers) {
    nlohmann::json& entry = terms["tiers"].emplace_back();
    entry["unit_price"] = tier.unit_price.text();
    if (tier.up_to) entry["up_to"] = tier.up_to->text();
    if (tier.flat_fee.sign() != 0) entry["flat_fee"] = tier.flat_fee.text();
  }
  return terms;
}

Price price_with(const nlohmann::json& terms) {
  Price price;
  price.model = parse_model(terms.at("model").get<std::string>()).value();
  price.free_units = Decimal::of(terms.value("free_units", "0"));
  price.package_size = Decimal::of(terms.value("package_size", "1"));
  for (const nlohmann::json& entry : terms.at("tiers")) {
    Tier& tier = price.tiers.emplace_back();
    tier.unit_price = Decimal::of(entry.value("unit_price", "0"));
    tier.flat_fee = Decimal::of(entry.value("flat_fee", "0"));
    if (entry.contains("up_to")) tier.up_to = Decimal::of(entry.value("up_to", ""));
  }
  return price;
}

}  // namespace allot::billing
