// The fleet's own copy of each shared or homed [[quota]], and where this host's config differs from it.
#pragma once

#include "daemon/fleet/membership.hpp"

namespace allot::fleet {

struct Disagreement {
  std::string ours;
  std::string fleets;
  bool of_pool = false;  // found by a report, and not among the stored rules
  bool operator==(const Disagreement&) const = default;
};

// By quota or template.
using Disagreements = std::map<std::string, Disagreement>;

// Stores the rules that the fleet does not have yet. Those that it has stand.
Disagreements publish_rules(const config::RuleSet& rules, const Keys& keys, Etcd& etcd,
                            Membership& membership);

}  // namespace allot::fleet
