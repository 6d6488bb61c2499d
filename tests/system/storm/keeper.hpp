// A keeper is a process that fills one seat with client after client, and kills and pauses them.
#pragma once

#include "tests/system/storm/board.hpp"

#include <sys/types.h>

namespace allot::storm {

// Once the storm is over it leaves nothing in doubt, and exits.
pid_t start_keeper(Board& board, unsigned seat, const std::string& socket, std::uint64_t seed);

}  // namespace allot::storm
