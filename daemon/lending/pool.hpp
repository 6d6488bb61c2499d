// A quota at its lender: who has been allowed how much. It reads no clock and does no I/O, so one daemon
// keeps it in memory for its trust domains, and a fleet keeps it in etcd and changes it by compare-and-swap.
//
// 1. A share's claim is what it may have spent and has not been forgiven. No allowance rises while the claims
//    add up to the limit or more.
// 2. Only the borrower's own report lowers an allowance, so what a silent one holds is never lent again.
// 3. A new window, or a rate's refill, forgives only what has been reported as spent. For a budget, that
//    includes each borrower's first report after the turn.
//
// Tolerated race: units that a borrower frees, and has not reported by the end of the window, are its own to
// spend in the next one, beyond that window's limit.
#pragma once

#include <vector>

#include "daemon/lending/pool_thresholds.hpp"

namespace allot::lending {

// Amounts are the running totals of `Report`.
struct Share {
  std::string borrower;
  std::uint64_t allowance_id = 0;
  std::uint64_t sequence = 0;
  std::uint64_t allowance = 0;
  std::uint64_t floor = 0;
  std::uint64_t spent = 0;
  std::uint64_t used = 0;
  std::uint64_t forgiven = 0;
  std::uint64_t guarantee = 0;
  std::uint64_t debt = 0;  // borrowed while cut off, and not yet covered by the allowance
  std::uint64_t need = 0;
  std::uint64_t need_since_ms = 0;    // these three are in the pool's own time
  std::uint64_t recalled_ms = 0;      // zero unless it has yet to answer a recall
  std::uint64_t heard_ms = 0;         // its last report
  std::uint64_t heard_at_own_ms = 0;  // the same moment by the borrower's clock
  bool retired = false;
  std::uint64_t lapsed = 0;
  std::uint64_t repeated = 0;  // of a budget: what a ledger that was put back in time counts again
  BookedTrueUps true_ups;
  bool repeats_true_ups = false;  // such a ledger's true-ups are another share's, until it reports none

  // What it takes of the limit, and how much of that it is known to use.
  [[nodiscard]] std::uint64_t claim() const;
  [[nodiscard]] std::uint64_t in_use() const;
  bool operator==(const Share&) const = default;
};

struct Pool {
  Terms terms;
  std::int64_t window_end_wall_ms = 0;
  // It moves by the lesser of the lender's wall clock, which may step, and a borrower's steady one, whose
  // reports may be late.
  std::uint64_t time_ms = 1;
  std::int64_t wall_at_time_ms = 0;
  std::uint64_t refill_remainder = 0;
  std::vector<Share> shares;
  PoolThresholds thresholds;
  bool window_is_new = false;  // this is the first of its kind, and usage from before it is still to be found
  std::uint64_t terms_version = 0;
  Refund refund{};  // the last of a report in this window

  // Books a report and answers it. `wall_ms` is the lender's time, and turns windows.
  LenderGrant settle(const std::string& borrower, const Report& report, std::int64_t wall_ms);
  // The same while a lost pool is put together again. It takes up the thresholds that were raised, and raises
  // none, since other borrowers may know of more.
  LenderGrant restore(const std::string& borrower, Report report, std::int64_t wall_ms);
  // Whether the borrower should report now: others wait for what it holds, or what it waits for is free.
  [[nodiscard]] bool calls(const std::string& borrower) const;
  // For a borrower that is gone: what it was allowed counts as spent, and concurrency comes back.
  void retire(const std::string& borrower);
  // Of the usage, a new kind of window keeps what each borrower next reports as spent within it.
  void set_terms(const Terms& changed, std::int64_t wall_ms);
  // Brings back a window that a fast clock left in the future. `settle` does not, as in a fleet a slow clock
  // and a true one could then turn the window between them again and again.
  void rewind_window(std::int64_t wall_ms);

  // For showing: only a report turns a window or refills a rate, and the last may be long ago.
  [[nodiscard]] Pool as_of(std::int64_t wall_ms) const;
  // Whether nothing is lost by forgetting it.
  [[nodiscard]] bool is_empty() const;
  // That much no longer counts against the limit. It does against credit, whose balance allows for it.
  [[nodiscard]] std::uint64_t refunded() const;
  // What earlier windows have left of it.
  [[nodiscard]] std::uint64_t credit() const;
  // The limit and what is refunded, or the credit if that is less.
  [[nodiscard]] std::uint64_t limit() const;
  [[nodiscard]] std::uint64_t spent() const;  // that still counts
  [[nodiscard]] std::uint64_t used() const;   // the same, with what is held
  [[nodiscard]] std::uint64_t ever_spent() const;
  [[nodiscard]] std::uint64_t claimed() const;
  [[nodiscard]] std::uint64_t in_use() const;
  [[nodiscard]] std::uint64_t claimed_by(const std::string& borrower) const;
  [[nodiscard]] std::uint64_t in_use_by(const std::string& borrower) const;
  // Whether it differs from `stored` in more than its clocks. If not, the grant stands without a write.
  [[nodiscard]] bool must_replace(const Pool& stored) const;
  bool operator==(const Pool&) const = default;
};

}  // namespace allot::lending
