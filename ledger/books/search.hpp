// Finds what became of a reservation whose slot has been used again. No memory is spent on it: the id holds
// the time of the reserve, which says where in the ledger to start.
#pragma once

#include <vector>

#include "ledger/books/events.hpp"
#include "ledger/books/sealing.hpp"
#include "ledger/log/reader.hpp"

namespace allot::ledger {

struct Fate {
  HoldId id;
  Items items;
  std::uint64_t deadline_ms = 0;
  std::optional<Ending> ending;  // empty while it is held
  Amounts used;
  log::Position ending_frame = 0;
};

// Reads no further than `limit`. Empty if the retained ledger knows no such reservation.
std::optional<Fate> find_fate(log::Reader& reader, const HoldId& id, log::Position limit,
                              const Keys& keys = {});

// What has happened since a reservation ended.
struct Aftermath {
  std::optional<Amounts> charged;  // by a late commit
  bool quota_was_evicted = false;  // so its items' indexes may now stand for other names
};

Aftermath find_aftermath(log::Reader& reader, const Fate& fate, log::Position limit, const Keys& keys = {});

}  // namespace allot::ledger
