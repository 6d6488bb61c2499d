// When a soft threshold is raised, and when it is armed again: the same for one host and for a shared pool.
//
// A threshold is raised when spending reaches it, unless it has been raised under this limit or a higher one.
#pragma once

#include <span>

#include "ledger/quota/events.hpp"

namespace allot::ledger {

struct Spending {
  std::uint64_t spent;
  std::uint64_t limit;

  [[nodiscard]] bool reaches(std::uint8_t percent) const {
    return spent != 0 &&
           static_cast<unsigned __int128>(spent) * 100 >= static_cast<unsigned __int128>(limit) * percent;
  }
};

using Percents = absl::InlinedVector<std::uint8_t, kMaxItems>;

// Returns those of `percents` that are to be announced now. With no window, thresholds are armed again once
// spending has fallen to half of the highest one raised.
Percents raise_thresholds(RaisedThresholds& raised, std::span<const std::uint8_t> percents, Spending now,
                          bool has_window);
// Arms those that spending is below.
void arm_unreached(RaisedThresholds& raised, Spending now);
// Adds one, or lifts its limit. A full list loses its lowest that is not among `percents`.
void note_raised(RaisedThresholds& raised, RaisedThreshold threshold,
                 std::span<const std::uint8_t> percents = {});

}  // namespace allot::ledger
