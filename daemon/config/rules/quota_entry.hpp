#pragma once

#include "daemon/config/rules/rule.hpp"
#include "daemon/config/toml/section.hpp"

#include <span>

namespace allot::config {

// One [[quota]] as it was written.
struct QuotaEntry {
  QuotaEntry(Section quota, int budget_places);

  Section section;
  std::string name;
  int budget_places;
};

// The rule of `chain.front()`. The rest are the templates that it inherits from, most specific first.
Rule resolve_rule(std::span<const QuotaEntry* const> chain);

}  // namespace allot::config
