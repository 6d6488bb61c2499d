// Reads the name of a price's record in the segment, which shm/layout/price.hpp describes.
#pragma once

#include "billing/pricing/price.hpp"

namespace allot::billing {

struct PriceName {
  std::string meter;
  Dimensions dimensions;
  std::string budget;  // empty unless the record is one tenant's

  // Empty unless it is such a name, of UTF-8 text.
  static std::optional<PriceName> parse(std::string_view name);
};

// Names the quantity of a tenant's period that counts towards the tiers of this price and its other versions.
std::string tier_key(const Price& price);

}  // namespace allot::billing
