// Books ingested usage against quotas. What cannot be booked yet, because its window has not begun or the
// table of quotas is full, is owed. That is a cursor in the ledger state, so it is stored in step with the
// rest.
#pragma once

#include "billing/facts/record.hpp"
#include "daemon/runtime/core.hpp"

namespace allot::server {

// The cursor that says up to which position in the facts usage is booked or owed.
inline constexpr std::string_view kChargedThrough = "facts_charged";

// On the engine's thread.
void book_usage(engine::Engine& engine, const billing::Charge& charge);
// Tries a bounded number again, from the cursor named `from`. Returns where to go on, or "" for the start.
std::string book_owed_usage(engine::Engine& engine, const std::string& from);

struct Reversal {
  std::vector<billing::Charge> charges;
  log::Position through = 0;  // what stays charged
};
// What takes back the usage of the facts past `facts_end`, by the quota ledger up to `ledger_end`.
Reversal reverse_lost_usage(core::Core& core, log::Position facts_end, log::Position ledger_end);

}  // namespace allot::server
