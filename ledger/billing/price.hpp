#pragma once

#include <absl/time/time.h>

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "ledger/billing/decimal.hpp"

namespace allot::billing {

enum class Model { unit, graduated, volume, package };

struct Tier {
  std::optional<Decimal> up_to;  // inclusive; the last tier has none
  Decimal unit_price;
  Decimal flat_fee;  // charged once if any unit falls in the tier
};

struct Price {
  std::string meter;
  std::string version;
  std::string tenant;  // empty: the list price
  absl::Time from = absl::InfinitePast();
  Model model = Model::unit;
  std::vector<Tier> tiers;  // `unit` and `package` have one, and the latter's is the price of a package
  Decimal package_size = 1;
  Decimal free_units;  // taken off before anything else
};

// One term of a line's exact amount.
struct Step {
  Decimal quantity;
  Decimal unit_price;
  Decimal flat_fee;

  Decimal amount() const { return quantity * unit_price + flat_fee; }
};

std::vector<Step> rate(const Price& price, const Decimal& quantity);
Decimal total(const std::vector<Step>& steps);

std::optional<Model> parse_model(std::string_view name);

// What decides an amount, as the ledger and invoices hold it.
nlohmann::json terms_of(const Price& price);
Price price_with(const nlohmann::json& terms);

}  // namespace allot::billing
