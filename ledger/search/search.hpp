// Finds a reservation, or a stretch of time, in the ledger's files. An id holds the time of its reserve,
// which gives the first file; a binary search of the checkpoints gives the last; and the index gives the
// blocks in them.
#pragma once

#include "ledger/search/description.hpp"
#include "ledger/search/index.hpp"

namespace allot::ledger {

struct HoldOutcome {
  RecordedId id;
  Items items;
  std::vector<std::string> names;  // of the items' quotas, whose indexes may stand for others by now
  std::uint64_t deadline_ms = 0;
  std::optional<SettlementKind> settlement;  // empty while it is held
  Amounts used;
  std::uint64_t last_file = 0;
  log::Position position = 0;  // all this is in the ledger from here on
};

// Empty if the retained ledger knows no such reservation.
std::optional<HoldOutcome> find_outcome(Index& index, const RecordedId& id);
// What a commit after its expiry asked to be charged.
std::optional<Amounts> find_late_charge(Index& index, const HoldOutcome& outcome);
// Each of its events, with the end of that event's frame.
void tell_hold(Index& index, const RecordedId& id,
               absl::FunctionRef<void(const EventDescription&, log::Position)> listen);

// A description's time can be this much later than its frame's, as a client reads the clock for itself.
inline constexpr std::int64_t kDescriptionLeadMs = 1000;

struct Stretch {
  log::Position begin = 0;  // the start of a file
  log::Position end = UINT64_MAX;
};

// Where the descriptions of these wall times are, unless the clock has since been set back by more than an
// hour.
Stretch find_times(Index& index, std::int64_t since_wall_ms, std::int64_t until_wall_ms);

}  // namespace allot::ledger
