// The fleet's own copy of each shared or homed [[quota]] and of each [[plan]], and where this host's config
// differs from it.
#pragma once

#include "daemon/fleet/membership.hpp"

namespace allot::fleet {

struct Disagreement {
  std::string ours;
  std::string fleets;
  bool of_pool = false;  // found by a report, and not among the stored rules
  bool operator==(const Disagreement&) const = default;
};

// By quota or template, or by `plan_label`.
using Disagreements = std::map<std::string, Disagreement>;

inline std::string plan_label(const std::string& plan) { return "[[plan]] " + plan; }
// In words, by name.
std::map<std::string, std::string> plans_of(const config::Config& config);
std::string stored_plan(const KeyValue& item);

// Stores the rules and plans that the fleet does not have yet. Those that it has stand.
Disagreements publish_rules(const config::Config& config, const Keys& keys, Etcd& etcd,
                            Membership& membership);

}  // namespace allot::fleet
