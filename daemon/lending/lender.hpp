#pragma once

#include <functional>
#include <optional>

#include "daemon/lending/messages.hpp"

namespace allot::lending {

// From any thread, once. Empty: the lender could not be reached, and the report may or may not have taken
// effect.
using Answer = std::function<void(std::optional<LenderGrant>)>;

// One borrower's way to the pools. It is called on the borrower's engine thread, which it must not block. It
// has at most one report of a quota under way, except across a rebuild of its segment.
//
// 1. A borrower's reports of a quota take effect in the order of its calls, or not at all: one that has timed
//    out, or that an earlier process sent, can never land after a later one.
// 2. A grant is given only once the pool that booked it would survive a power loss, or would be rebuilt from
//    the borrowers' own ledgers before it lends again.
using Lender = std::function<void(Report, Answer)>;
// Gives a higher priority to the quota's report, if that still waits for its turn. It must not block either.
using RaisePriority = std::function<void(const std::string& quota, Priority)>;

}  // namespace allot::lending
