#include "billing/pricing/price.hpp"

#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/text/json_text.hpp"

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

std::string dimensions_json(const Dimensions& dimensions) {
  std::vector<JsonMember> members;
  for (const auto& [name, value] : dimensions) members.push_back({name, json_string(value)});
  return json_object(members);
}

Dimensions parse_dimensions(std::string_view json) {
  return json.empty() ? Dimensions() : nlohmann::json::parse(json).get<Dimensions>();
}

std::string describe(const Dimensions& dimensions) {
  return absl::StrJoin(dimensions, ", ", absl::PairFormatter("="));
}

bool Price::wins_over(const Price& other) const {
  const auto rank = [](const Price& price) {
    return std::tuple(!price.tenant.empty(), price.where.size(), price.from, std::string_view(price.version));
  };
  return rank(*this) > rank(other);
}

TierReached tier_reached(const Price& price, const Decimal& quantity) {
  constexpr int kPlaces = 20;
  const Decimal billable = quantity - price.free_units;
  if (billable.sign() < 0) return {0, price.free_units};
  // A package is paid for by its first unit, and a flat fee by a tier's.
  if (price.model == Model::package)
    return {price.tiers[0].unit_price.divided_by(price.package_size, kPlaces), quantity};
  Decimal bottom;
  for (const Tier& tier : price.tiers) {
    if (tier.up_to && billable >= *tier.up_to) {
      bottom = *tier.up_to;
    } else if (billable == bottom &&
               (tier.flat_fee.sign() != 0 || (price.model == Model::volume && bottom.sign() != 0))) {
      return {tier.unit_price, quantity};
    } else {
      return {tier.unit_price, tier.up_to ? std::optional(*tier.up_to + price.free_units) : std::nullopt};
    }
  }
  throw std::logic_error("a price's last tier has an end");
}

Decimal dearest_unit_after(const Price& price, const Decimal& quantity) {
  Decimal dearest = tier_reached(price, std::max(quantity, price.free_units)).unit_price;
  for (const Tier& tier : price.tiers) {
    if (price.model != Model::package && (!tier.up_to || quantity - price.free_units < *tier.up_to))
      dearest = std::max(dearest, tier.unit_price);
  }
  return dearest;
}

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
