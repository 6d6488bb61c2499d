#pragma once

#include "client/envoy/rule.hpp"

#include <allot/allot.hpp>

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

namespace allot::envoy {

// What one descriptor asks of its quota, and how that stands afterwards.
struct Charge {
  int descriptor;  // its index in the request
  const Rule* rule;
  Quota quota;
  std::uint64_t amount;
  std::optional<Limit> limit;
  bool is_over = false;

  // Zero hits take nothing, but need room for one.
  [[nodiscard]] std::uint64_t needed() const { return std::max<std::uint64_t>(amount, 1); }
  [[nodiscard]] bool is_at_or_under(std::string_view level) const {
    const std::string_view name = quota.name();
    return name.starts_with(level) && (name.size() == level.size() || name[level.size()] == '/');
  }
};

// The answer to one request. A descriptor that matches no rule has no charge.
struct Decision {
  std::vector<Charge> charges;
  std::optional<Refusal> refusal;
};

}  // namespace allot::envoy
