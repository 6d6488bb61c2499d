// What a borrower and its lender tell each other about one quota.
//
// Amounts are running totals since the allowance was opened, so a report that is lost or repeated does no
// harm.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/config/rules/rule.hpp"
#include "ledger/quota/raised_thresholds.hpp"

namespace allot::lending {

inline constexpr std::uint64_t kUnbounded = UINT64_MAX;

// What all borrowers of a quota must agree on.
struct Terms {
  config::QuotaKind kind = config::QuotaKind::capacity;
  std::uint64_t limit = 0;  // a rate's burst
  config::RateRule rate;
  std::optional<config::Window> window;
  int money_places = 0;                 // nonzero for a budget, whose pool remembers all that was ever spent
  std::optional<std::uint64_t> credit;  // the most that that may come to

  static Terms of(const config::Rule& rule) {
    return {rule.kind, rule.limit, rule.rate, rule.window, rule.money_places};
  }
  [[nodiscard]] std::string describe() const;
  bool operator==(const Terms&) const = default;
};

// What the invoices say that a budget's window should not count.
struct Refund {
  std::uint64_t units = 0;  // all borrowers were charged this much beyond the invoice's figure
  // After a change of the tenant's calendar: the least of all that was ever spent that lies outside the
  // window.
  std::uint64_t outside_window = 0;
  bool operator==(const Refund&) const = default;
};

// What a billing host's true-ups have booked for one budget, by name. Those of several hosts add up.
// None is zero.
using BookedTrueUps = std::map<std::string, std::int64_t>;
inline const std::string kAllTrueUps = "total";  // what they have added to its counter

// Of a report, where the lender has a backlog.
enum class Priority : std::uint8_t {
  routine,
  prompt,   // it has spending that a true-up goes with
  awaited,  // by a reserve or a true-up, here or on another host
};

// The borrower's ledger has all of this on disk before it is sent.
struct Report {
  std::string quota;
  Terms terms;                     // as the borrower's config has them
  std::uint64_t allowance_id = 0;  // random: tells this account from an earlier one of the same borrower
  std::uint64_t sequence = 0;      // the grants that it has taken
  std::uint64_t earlier = 0;       // spent before its own present window
  std::uint64_t forgiven = 0;      // as its last grant said
  std::uint64_t spent = 0;         // committed
  std::uint64_t used = 0;          // committed, held, or guaranteed below and still unspent
  std::uint64_t floor = 0;         // it will not pass this until it is granted more
  std::uint64_t need = 0;          // a reserve waits for an allowance this high; zero if none does
  std::uint64_t wish = 0;          // the allowance that it would like
  std::uint64_t guarantee = 0;     // not a running total: what must be left for it in each window
  std::uint64_t borrow = 0;        // not a running total: how far it may go over while it is cut off
  std::uint64_t steady_ms = 0;     // its own steady clock
  // Not a running total: the most that it may claim, whatever its figures say. See bound.hpp.
  std::uint64_t bound = kUnbounded;
  std::int64_t window_end_wall_ms = 0;  // of its own present window
  std::uint64_t peak = 0;               // the most that `spent` was before a free since its last grant
  std::vector<std::uint8_t> soft_percents;
  ledger::RaisedThresholds raised;  // as its last grant said
  std::uint64_t announced = 0;      // the number of the last crossing that its ledger has
  // Nonzero where a tenant or an override has set the terms. The highest that a pool has heard of stands.
  std::uint64_t terms_version = 0;
  // Of a budget: all else that it has ever spent, which was freed or came before the allowance.
  std::uint64_t lapsed = 0;
  std::optional<Refund> refund;           // from a budget's billing host, for its present window
  std::optional<BookedTrueUps> true_ups;  // of a tenant's budget
  Priority priority = Priority::awaited;
};

// All borrowers together have reached a threshold. The one whose report showed that announces it.
struct Crossing {
  std::uint64_t number = 0;  // counts up for each allowance
  std::uint8_t percent = 0;
  std::uint64_t spent = 0;
  std::uint64_t limit = 0;
  bool operator==(const Crossing&) const = default;
};

struct LenderGrant {
  std::uint64_t allowance = 0;      // booked at the lender; below the report's floor while there is a debt
  std::uint64_t keep = 0;           // below `allowance` if others wait: go down to this, and report
  std::uint64_t reach = 0;          // where the quota would run out if nobody else took more
  std::uint64_t forgiven = 0;       // spending that no longer counts
  std::uint64_t sure_ms = 0;        // for how long a reserve may be refused on the strength of `reach`
  Terms terms;                      // the lender's, which stand where they differ from the report's
  std::vector<Crossing> crossings;  // given again until a report says that they are announced
  ledger::RaisedThresholds raised;  // for the borrower to keep, in case the pool is lost
  std::uint64_t terms_version = 0;
  std::uint64_t ever_spent = 0;  // of a budget, by all borrowers
  std::uint64_t refunded = 0;    // see `Pool`
  bool lacks_credit = false;     // the credit runs out no later than the limit
  BookedTrueUps others_true_ups;
  bool repeats_true_ups = false;  // those have the report's too, so the borrower must forget its own
};

}  // namespace allot::lending
