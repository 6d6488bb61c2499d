// On a fleet, the plans in etcd take the place of those in the config file.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "daemon/config/price_list.hpp"

namespace allot::config {

struct PlanTerms {
  std::string toml;      // its table, with all that its quotas inherit written out
  std::string currency;  // of the [billing] that its money is in; empty if it needs none
  bool operator==(const PlanTerms&) const = default;
};

struct FleetPlan {
  std::uint64_t sequence = 0;  // higher for later terms
  PlanTerms terms;
  // No tenant may be put on it. Its terms stay, for the invoices of those who had it.
  bool removed = false;
  std::string unreadable;  // why etcd's record is, if so; the other members are then the last known
  bool operator==(const FleetPlan&) const = default;
};

using FleetPlans = std::map<std::string, FleetPlan>;

// The config file as it was when it was loaded.
struct LoadedFile {
  struct OwnPlan {
    PlanTerms terms;
    std::string words;
  };

  std::string name;
  std::string text;
  std::map<std::string, OwnPlan> plans;
};

// The config of the same file with these prices and plans, and the file's own plans that are not among them.
// A plan that does not fit the rest of the file is left out, and listed in `unusable_plans`. It reads no
// file.
Config with_terms(Config config, const FleetPlans& plans, const PriceList& prices);

}  // namespace allot::config
