// Holds the clients' tallies, the counters and the ledger against each other.
#pragma once

#include "ledger/search/history.hpp"
#include "tests/system/storm/board.hpp"

#include <map>

namespace allot::storm {

// Reads `history` to its end, and describes the first counter of the live daemon that differs from it.
std::optional<std::string> inexact_counter(ledger::History& history, const std::string& socket);

// Reads the whole ledger, once no client is left and nothing is in doubt, and reports faults to the board.
// Returns how many events there were of each kind.
std::map<std::string, std::uint64_t> audit_ledger(Board& board, const std::string& ledger_dir,
                                                  std::chrono::milliseconds elapsed);

}  // namespace allot::storm
