// The cursors of a tenant's true-ups, whose values are signed.
//
//   true_up/TENANT                   all that this host's counter has been given
//   true_up/TENANT/calendar          one more than the last true-up's `calendar_changes`
//
// If the budget's window is the tenant's period:
//
//   true_up/TENANT/WINDOW/units      as much of the last true-up's as this host's counter has
//   true_up/TENANT/WINDOW/carried    the same of its `charged_before_window`
//   true_up/TENANT/WINDOW/taken_off  all that true-ups have taken off the counter in that window
//
// If it is not:
//
//   true_up/TENANT/PERIOD            what this host has booked of the last true-up's units for that period
//   true_up/TENANT/since             the first of its periods, as a number
//   true_up/TENANT/refund/END        a pool's refund in the window with that end, less earlier hosts' parts
//
// On a fleet:
//
//   true_up/TENANT/lapsed            all of this host's refunds that new windows have left behind
//   true_up/TENANT/lapsed_before     no refund from before this time still counts
//   true_up/TENANT/lapses_booked     how much of all hosts' `lapsed` this one's true-ups have allowed for
//   inherited/TENANT/NAME            the sum of earlier billing hosts' `booked_true_ups`
//   inherited/TENANT/asked           one, once the pool has been asked for those
#pragma once

#include "daemon/engine/state/cursors.hpp"
#include "daemon/lending/messages.hpp"

namespace allot::engine {

namespace true_up_cursor {
inline const std::string kOwn = "true_up/";
inline const std::string kInherited = "inherited/";
inline const std::string kCalendar = "calendar";
inline const std::string kUnits = "/units";
inline const std::string kCarried = "/carried";
inline const std::string kTakenOff = "/taken_off";
inline const std::string kRefund = "refund/";
inline const std::string kSince = "since";
inline const std::string kLapsed = "lapsed";
inline const std::string kLapsedBefore = "lapsed_before";
inline const std::string kLapsesBooked = "lapses_booked";
inline const std::string kAsked = "asked";
}  // namespace true_up_cursor

// Those that add up over hosts.
inline lending::BookedTrueUps booked_true_ups(const Context& context, const std::string& tenant) {
  using namespace true_up_cursor;
  Cursors cursors = cursors_under(context.ledger_state, kOwn + tenant + '/');
  cursors[lending::kAllTrueUps] = context.ledger_state.cursor(kOwn + tenant);
  std::erase_if(cursors, [](const auto& each) {
    return each.second == 0 || each.first == kCalendar || each.first == kSince ||
           each.first == kLapsedBefore || each.first.ends_with(kTakenOff);
  });
  return {cursors.begin(), cursors.end()};
}

// Otherwise each host bills its own usage, and its true-ups are its own affair.
inline bool has_billing_host(const config::Config& config) {
  return config.fleet && config.fleet->billing_host(config.domain, "*") != nullptr;
}

}  // namespace allot::engine
