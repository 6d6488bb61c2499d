// [fleet]: this host's name, and the way to etcd.
#pragma once

#include "daemon/config/rule_set.hpp"

namespace allot::config {

struct FleetSettings {
  std::string host;
  bool operator==(const FleetSettings&) const = default;
};

// Throws Error, also if the rules need a fleet and there is none.
std::optional<FleetSettings> read_fleet(const Section& root, const RuleSet& rules);

}  // namespace allot::config
