#pragma once

#include "daemon/config/rules/rule.hpp"

namespace allot::tenants {

// An override, or with no limit the end of all of a quota's.
struct LimitChange {
  std::string quota;
  std::optional<std::uint64_t> limit;
  config::RateRule rate;           // of no units for none
  std::int64_t until_wall_ms = 0;  // zero: until it is unset
  std::string actor;
  std::string reason;
  bool operator==(const LimitChange&) const = default;
};

}  // namespace allot::tenants
