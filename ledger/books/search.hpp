// Finds what became of a reservation whose slot has been used again. No memory is spent on it: the id holds
// the time of the reserve, which says where in the ledger to start.
#pragma once

#include <vector>

#include "ledger/books/events.hpp"
#include "ledger/log/reader.hpp"

namespace allot::ledger {

struct Fate {
  Items items;
  std::uint64_t deadline_ms = 0;
  std::optional<Ending> ending;  // empty while it is held
  Amounts used;
  log::Position ended_at = 0;  // the end of the frame that has the ending
};

// Reads no further than `limit`. Empty if the retained ledger knows no such reservation.
std::optional<Fate> find_fate(log::Reader& reader, const HoldId& id, log::Position limit);

// The amounts of the late commit of an expired reservation, if it has had one.
std::optional<Amounts> find_charge(log::Reader& reader, const HoldId& id, log::Position from, log::Position limit);

}  // namespace allot::ledger
