#include "billing/pricing/lump_sums.hpp"

#include <map>
#include <set>
#include <utility>

namespace allot::billing {
namespace {

// A package's unit price is a rounded quotient, so its multiples are a hair off.
Decimal just_short_of(const Decimal& charged, int places) {
  constexpr int kSparePlaces = 3;
  return charged - Decimal(1).shifted(-places - kSparePlaces);
}

// By what calls are charged on the way to a lump sum: how far the invoice is then ahead of that.
using Shortfalls = std::map<Decimal, Decimal>;

// The counts of further units at which the invoice jumps. A package's later jumps are like its next one.
std::vector<Decimal> units_to_lumps(const Price& price, const Decimal& quantity) {
  std::vector<Decimal> edges{0};
  if (price.model == Model::package && quantity > price.free_units)
    edges = {(quantity - price.free_units).covering_count(price.package_size) * price.package_size};
  for (const Tier& tier : price.tiers) {
    if (tier.up_to) edges.push_back(*tier.up_to);
  }
  std::vector<Decimal> units;
  for (const Decimal& edge : edges) {
    if (const Decimal room = edge + price.free_units - quantity; room.sign() >= 0)
      units.push_back(room.floor() + 1);
  }
  return units;
}

// Such a line's cost goes on changing with the period's total, even after its version has ended.
bool is_by_volume(const UnitsBilled& line) {
  return line.price != nullptr && line.price->model == Model::volume;
}

std::set<Decimal> units_to_lumps(const PriceInUse& use) {
  std::set<Decimal> found{1};  // a new version's first unit may bring its volume tier's fee
  const auto add = [&](const Price& price) {
    for (const Decimal& units : units_to_lumps(price, use.quantity)) found.insert(units);
  };
  add(*use.price);
  for (const UnitsBilled& line : use.lines) {
    if (is_by_volume(line)) add(*line.price);
  }
  return found;
}

Decimal cost_with(const PriceInUse& use, const Decimal& more_units) {
  const Decimal whole = use.quantity + more_units;
  std::vector<UnitsBilled> lines = use.lines;
  lines.push_back({use.price, {use.lines.empty() ? 0 : use.quantity, whole}});
  Decimal cost;
  bool fee_paid = false;
  for (const UnitsBilled& line : lines) {
    if (line.price == nullptr) continue;
    const std::vector<Step> steps =
        rate(*line.price, {line.units.after, line.units.through, whole, fee_paid});
    fee_paid |= is_by_volume(line) && !steps.empty();
    cost += total(steps);
  }
  return cost;
}

// Units that are charged nothing fit in any budget, so those that can bring a fee are charged a share of it.
// That is never more than a call was charged earlier in the period.
Decimal share_of_fees_ahead(const Price& price, const Decimal& quantity) {
  constexpr int kPlaces = 20;
  constexpr int kUnitsOfFirstFee = 1'000'000;  // no count leads up to that one
  Decimal share;
  Decimal edge = price.free_units;
  for (const Tier& tier : price.tiers) {
    if (quantity <= edge)
      share =
          std::max(share, tier.flat_fee.divided_by(edge.sign() == 0 ? kUnitsOfFirstFee : edge + 1, kPlaces));
    edge = price.free_units + tier.up_to.value_or(0);
  }
  for (const Tier& tier : price.tiers) {
    if (tier.unit_price.sign() != 0) share = std::min(share, tier.unit_price);
  }
  if (share.sign() == 0) return 0;
  // A round one, so that rounding a call up does not refuse a tenant that has just enough.
  Decimal round = 1;
  while (round > share) round = round.shifted(-1);
  return round;
}

Shortfalls shortfalls_of(const PriceInUse& use) {
  const Price& price = *use.price;
  const CallPrice call = prepaid_call_price(use);
  if (call.fixed_every) return {};
  const Decimal billed = cost_with(use, 0);
  Shortfalls found;
  Decimal most;
  for (const Decimal& units : units_to_lumps(use)) {
    const Decimal charged = call.fixed + call.unit_price * units;
    Decimal shortfall = cost_with(use, units) - billed - charged;
    // Calls have whole units, so where a package does not, a later one may be begun with less to spare.
    if (price.model == Model::package && price.package_size != price.package_size.floor() &&
        units >= units_to_lumps(price, use.quantity).front())
      shortfall += call.unit_price;
    if (shortfall > most) found[charged] = most = shortfall;
  }
  return found;
}

// Each price may be taken to any lump sum within reach, and all the rest spent at par.
Decimal spendable_on_anything(const Decimal& credit, std::span<const PriceInUse> prices, int places) {
  Shortfalls rises;
  for (const PriceInUse& use : prices) {
    Decimal before;
    for (const auto& [charged, shortfall] : shortfalls_of(use))
      rises[charged] += shortfall - std::exchange(before, shortfall);
  }
  Decimal most = credit;
  for (const auto& [charged, rise] : rises) {
    if (charged > most) break;
    most = std::max(most - rise, just_short_of(charged, places));
  }
  return most;
}

bool is_whole_package(const PriceInUse& use) {
  return use.price->model == Model::package && use.price->package_size == use.price->package_size.floor();
}

bool is_free(const PriceInUse& use) {
  return std::ranges::all_of(use.price->tiers, [](const Tier& tier) {
    return tier.unit_price.sign() == 0 && tier.flat_fee.sign() == 0;
  });
}

bool costs_only_packages(const PriceInUse& use) {
  return (is_whole_package(use) || is_free(use)) && std::ranges::none_of(use.lines, is_by_volume);
}

Decimal dearest_package(std::span<const PriceInUse> prices) {
  Decimal dearest;
  for (const PriceInUse& use : prices) dearest = std::max(dearest, use.price->tiers[0].unit_price);
  return dearest;
}

// Nothing is spent at par, so this is just short of the cheapest way to begin a package too many.
Decimal spendable_on_packages(const Decimal& credit, std::span<const PriceInUse> prices, int places) {
  const Decimal dearest = dearest_package(prices);
  Decimal cheapest = dearest;
  std::vector<Decimal> to_next;
  Decimal unused;
  for (const PriceInUse& use : prices) {
    if (is_free(use)) continue;
    const CallPrice call = prepaid_call_price(use);
    cheapest = std::min(cheapest, use.price->tiers[0].unit_price);
    const Decimal units = units_to_lumps(*use.price, use.quantity).front();
    to_next.push_back(call.fixed + call.unit_price * units);
    unused += call.unit_price * (units - 1);
  }
  std::ranges::sort(to_next);
  Decimal too_many = credit.covering_count(dearest);
  if (too_many * dearest == credit) too_many += 1;
  Decimal charged;
  for (auto next = to_next.begin(); next != to_next.end() && too_many.sign() > 0; ++next, too_many += -1)
    charged += std::min(*next, cheapest);
  // A plain amount may take what a call may, so that is no more than the tenant has.
  const Decimal owned = credit + std::min(unused, dearest).shifted(places).ceiling().shifted(-places);
  return std::min(just_short_of(charged + too_many * cheapest, places), owned);
}

}  // namespace

bool has_lump_sums(const Price& price) {
  const auto rises = [](const Tier& one, const Tier& next) { return one.unit_price < next.unit_price; };
  return price.model == Model::package ||
         std::ranges::any_of(price.tiers, [](const Tier& tier) { return tier.flat_fee.sign() != 0; }) ||
         (price.model == Model::volume &&
          std::ranges::adjacent_find(price.tiers, rises) != price.tiers.end());
}

CallPrice prepaid_call_price(const PriceInUse& use) {
  const Price& price = *use.price;
  Decimal unit_price = dearest_unit_after(price, use.quantity);
  if (unit_price.sign() == 0) unit_price = share_of_fees_ahead(price, use.quantity);
  if (!use.calls_hold_first_lump || price.free_units.sign() != 0) return {unit_price};
  if (is_whole_package(use)) return {0, price.tiers[0].unit_price, price.package_size};
  return {unit_price, price.model == Model::package ? price.tiers[0].unit_price : price.tiers[0].flat_fee};
}

Decimal spendable(const Decimal& credit, std::span<const PriceInUse> prices, int places) {
  Decimal most = spendable_on_anything(credit, prices, places);
  if (most_above_credit(prices).sign() > 0)
    most = std::max(most, spendable_on_packages(credit, prices, places));
  return most.shifted(places).floor().shifted(-places);
}

Decimal most_above_credit(std::span<const PriceInUse> prices) {
  return std::ranges::all_of(prices, costs_only_packages) ? dearest_package(prices) : 0;
}

}  // namespace allot::billing
