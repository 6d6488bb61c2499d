#pragma once

#include <cstdint>

namespace allot::shm {

// The clock is read by the caller. `us` is needed only where a path has a rate.
struct Now {
  std::uint64_t ms;
  std::uint64_t us;
};

enum class ResultCode : std::uint8_t {
  ok,
  // Why a level refuses.
  over_limit,
  never_fits,
  queued,      // others are waiting for it
  guaranteed,  // what is left is a sibling's
  over_share,
  no_allowance,  // the daemon has yet to raise its ceiling, turn its window or expire its holds
  cut_off,       // its allowance is spent, and its lender does not answer
  elsewhere,
  suspended,
  // Why an operation did not start.
  no_daemon,
  no_journal,
  journal_full,
  no_slot,
  no_key_room,
  no_record,
  no_dimension_room,
  unknown_quota,
  forbidden,
  bad_name,
  bad_dimensions,
  bad_amounts,
  unpriced,
  replanned,  // the handle must be resolved again
  retry,      // it was revoked or voided before it decided
  // What it found instead.
  key_found,
  ended,
  moved_on,  // the slot is another reservation's now; the ledger has this one
  not_due,
  overdue,
  exceeds_hold,
};

}  // namespace allot::shm
