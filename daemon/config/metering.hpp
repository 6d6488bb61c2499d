// [billing], [[meter]], [[price]], [[plan]], [[contract]] and [[credit]].
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/config/rules/price_changes.hpp"

namespace allot::billing {
struct Catalog;
}

namespace allot::config {

class TenantRules;

struct MeteringSettings {
  std::shared_ptr<const billing::Catalog> catalog;  // null if there is no meter and no plan
  std::vector<std::string> quotas;                  // the meters' and the budget, each with a part "{tenant}"
  std::shared_ptr<const TenantRules> rules;         // null if no quota is a tenant's
  bool has_fleet_plans = false;     // then a plan that the catalog lacks is one that this host cannot use
  bool has_fleet_prices = false;    // another host sets them
  bool lacks_fleet_prices = false;  // it has read the fleet's terms, and none of that host's fit here
  PriceChanges price_changes;       // of those in the catalog
  std::optional<std::chrono::milliseconds> close_every;
  std::chrono::milliseconds roll_up_every = std::chrono::minutes(20);
  std::chrono::milliseconds max_quota_lag = std::chrono::seconds(30);
  std::uint64_t tenant_queue_bytes = 16 << 20;
  std::uint64_t total_queue_bytes = 64 << 20;
};

}  // namespace allot::config
