// A client with a wild pointer.
#pragma once

#include "tests/sim/world.hpp"

namespace allot::sim {

// Overwrites one open quota's counter. Returns false if there is none to overwrite.
bool write_to_a_counter(World& world);

// Overwrites a word, or a run of them; often the one at `next`, which the daemon is about to use. Honest
// clients die first, wherever they are, since they are promised nothing in a damaged segment.
void write_anywhere(World& world, const Place& next);

}  // namespace allot::sim
