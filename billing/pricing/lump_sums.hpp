// A lump sum is what one unit can add to an invoice beyond its unit price: a tier's flat fee, a package, or a
// volume tier that makes the earlier units dearer. Clients charge by the unit and share no count of units, so
// a prepaid tenant's credit has to cover lump sums in another way.
//
// 1. One that a period's first unit brings is held by every call, until the invoice has that unit.
// 2. The others are withheld from the credit, as far as it could reach them. That is done once, however many
//    calls there are, and it leaves a call's price the same, so a call that was priced long ago is safe too.
#pragma once

#include <span>

#include "billing/pricing/price.hpp"

namespace allot::billing {

bool has_lump_sums(const Price& price);

// What a prepaid tenant's call is charged until the true-up.
struct CallPrice {
  Decimal unit_price;
  Decimal fixed;
  std::optional<Decimal> fixed_every;  // so many units or part of them; empty for once a call
};

// The units of one line of the invoice.
struct UnitsBilled {
  const Price* price;  // null if they have none
  UnitRange units;
};

// How far a tenant's period has come in a price.
struct PriceInUse {
  const Price* price;
  Decimal quantity;
  bool calls_hold_first_lump = false;  // only with no quantity
  std::vector<UnitsBilled> lines;      // of the quantity, in order; empty if this version has it all
};

CallPrice prepaid_call_price(const PriceInUse& use);

// The most that calls may be charged, in any mix of these prices, if their invoice is not to pass `credit`.
// It is above the credit where the rest of a package is all that they can buy. Money has `places` decimals.
Decimal spendable(const Decimal& credit, std::span<const PriceInUse> prices, int places);
// No less than `spendable` can ever be above the credit.
Decimal most_above_credit(std::span<const PriceInUse> prices);

}  // namespace allot::billing
