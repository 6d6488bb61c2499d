#pragma once

#include <absl/time/time.h>

#include <nlohmann/json_fwd.hpp>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text/decimal.hpp"

namespace allot::billing {

enum class Model { unit, graduated, volume, package };

struct Tier {
  std::optional<Decimal> up_to;  // inclusive; the last tier has none
  Decimal unit_price;
  Decimal flat_fee;  // charged once if any unit falls in the tier
  bool operator==(const Tier&) const = default;
};

using Dimensions = std::map<std::string, std::string>;

// As a fact has them: a JSON object, or nothing for none.
std::string dimensions_json(const Dimensions& dimensions);
Dimensions parse_dimensions(std::string_view json);
// "model=small, region=eu"
std::string describe(const Dimensions& dimensions);

struct Price {
  std::string meter;
  std::string version;  // empty: it stands for a meter's being free
  std::string tenant;   // empty: the list price
  absl::Time from = absl::InfinitePast();
  Model model = Model::unit;
  std::vector<Tier> tiers;  // `unit` and `package` have one, and the latter's is the price of a package
  Decimal package_size = 1;
  Decimal free_units;  // taken off before anything else
  Dimensions where;    // what usage must have, to be its
  absl::Time until = absl::InfiniteFuture();

  bool matches(const Dimensions& dimensions) const { return std::ranges::includes(dimensions, where); }
  // Whether every unit costs the same.
  bool is_flat() const { return model == Model::unit && free_units.sign() == 0; }
  // Where both hold: a tenant's own, then the one that names more dimensions, then the later.
  bool wins_over(const Price& other) const;
  bool operator==(const Price&) const = default;
};

// One term of a line's exact amount.
struct Step {
  Decimal quantity;
  Decimal unit_price;
  Decimal flat_fee;

  Decimal amount() const { return quantity * unit_price + flat_fee; }
};

// Some of a period's units, counted in the order of their times.
struct UnitRange {
  Decimal after;          // how many came before them
  Decimal through;        // the last of them
  Decimal whole;          // all of the period's, which choose a volume tier
  bool fee_paid = false;  // earlier units bore the volume tier's flat fee
};

// Ranges that follow one another under the same terms cost exactly what they would as one.
std::vector<Step> rate(const Price& price, const UnitRange& units);
inline std::vector<Step> rate(const Price& price, const Decimal& quantity) {
  return rate(price, UnitRange{0, quantity, quantity});
}
Decimal total(const std::vector<Step>& steps);

// What units cost once the period has had some.
struct TierReached {
  Decimal unit_price;
  std::optional<Decimal> through;  // the period's quantity up to which that is all that they cost
};
TierReached tier_reached(const Price& price, const Decimal& quantity);
// The most that any further unit can cost, lump sums aside.
Decimal dearest_unit_after(const Price& price, const Decimal& quantity);

std::optional<Model> parse_model(std::string_view name);

// What decides an amount, as the ledger and invoices hold it.
nlohmann::json terms_of(const Price& price);
Price price_with(const nlohmann::json& terms);

}  // namespace allot::billing
