// The id of a fact that a roll-up makes: LOG/FROM-TO/KIND/FIRST, and then -LAST if its last commit came after
// the fact's own time.
#pragma once

#include "billing/facts/record.hpp"

namespace allot::metering {

struct CommitFactId {
  std::uint64_t fact_log = 0;  // its random id, as a fleet's hosts have the same ranges
  log::Position from = 0;      // in the quota ledger
  log::Position to = 0;
  std::string kind;  // the name of its `UsageKind`
  std::int64_t first_ms = 0;
  std::int64_t last_ms = 0;

  // Empty unless a roll-up made it.
  static std::optional<CommitFactId> of(const billing::Fact& fact);
  // A range starts earlier after a crash, since one with nothing to bill is seldom stored.
  [[nodiscard]] bool covers(log::Position position) const { return from <= position && position < to; }
  [[nodiscard]] std::string text(std::int64_t fact_time_ms) const;
};

}  // namespace allot::metering
