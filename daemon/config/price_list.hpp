// The prices and contracts of a config that has a budget, with when they changed. That says whether a prepaid
// tenant's balance still stands. On a fleet, the billing host's list takes the place of each other host's.
#pragma once

#include "daemon/config/rules/price_changes.hpp"

namespace allot::config {

struct Config;

struct PriceList {
  PriceChanges changes;
  std::string host;  // that has set it; empty outside a fleet
  // [[price]], [[contract]] and [[credit]]; [[meter]] with no `quota`; the currency and zone of [billing].
  std::string toml;
  bool operator==(const PriceList&) const = default;
};

// False where another host of its fleet does.
bool sets_prices(const Config& config);
// What is to be in force once the config has been loaded in place of one that had `last`.
PriceList next_price_list(const Config& config, const PriceList& last, std::int64_t wall_ms);

}  // namespace allot::config
