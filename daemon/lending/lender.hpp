#pragma once

#include <functional>
#include <optional>

#include "daemon/lending/messages.hpp"

namespace allot::lending {

// One borrower's way to the pools. It has at most one report of a quota under way, except across a rebuild
// of its segment.
//
// 1. A borrower's reports of a quota take effect in the order of `ask`, or not at all: one that has timed
//    out, or that an earlier process sent, can never land after a later one.
// 2. A grant is given only once the pool that booked it would survive a power loss, or would be rebuilt from
//    the borrowers' own ledgers before it lends again.
class Lender {
 public:
  // Empty: the lender could not be reached, and the report may or may not have taken effect.
  using Answer = std::function<void(std::optional<LenderGrant>)>;

  virtual ~Lender() = default;
  // From the borrower's engine thread, which it must not block. `answer` is called once, from any thread.
  virtual void ask(Report report, Answer answer) = 0;
};

}  // namespace allot::lending
