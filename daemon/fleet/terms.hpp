// The fleet's own copy of each shared or homed [[quota]], and where this host's config differs from it.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/fleet/membership.hpp"

namespace allot::fleet {

struct Disagreement {
  std::string ours;
  std::string fleets;
  bool of_pool = false;  // found by a report, and not among the stored rules
  bool operator==(const Disagreement&) const = default;
};

// By quota or template, by `plan_label`, or under one of the other labels.
using Disagreements = std::map<std::string, Disagreement>;

inline constexpr const char* kBudgetLabel = "[billing] budget";
inline constexpr const char* kPricesLabel = "[[price]]";
inline std::string plan_label(const std::string& plan) { return "[[plan]] " + plan; }
void log_disagreement(const std::string& name, const Disagreement& disagreement);

// The shared quotas whose terms in the config are not those in force.
Disagreements overruled_rules(const config::Config& config, const Keys& keys, Etcd& etcd);
// Stores the rules, and the budget's name, that the fleet does not have yet. Those that it has stand.
Disagreements publish_rules(const config::Config& config, const Keys& keys, Etcd& etcd,
                            Membership& membership);

}  // namespace allot::fleet
