#pragma once

#include "bench/harness/members.hpp"

namespace allot::harness {

// How soon a budget has its invoice's figure after a call passes a tier on a host that does not bill it.
// Returns whether that meets the target.
bool measure_tiers(const Members& members);

}  // namespace allot::harness
