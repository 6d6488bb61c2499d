#pragma once

#include "daemon/config/rule.hpp"
#include "daemon/config/section.hpp"

#include <span>

namespace allot::config {

// One [[quota]] as it was written.
struct QuotaEntry {
  explicit QuotaEntry(Section quota);

  Section section;
  std::string name;
};

// The rule of `chain.front()`. The rest are the templates that it inherits from, most specific first.
Rule resolve_rule(std::span<const QuotaEntry* const> chain);

}  // namespace allot::config
