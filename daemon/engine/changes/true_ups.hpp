// Brings a tenant's budget to its invoice's figure. The ledger has what has been booked for that, so a
// true-up that is repeated changes nothing.
//
// In a fleet, what is due is charged on this host. What was charged too much may be any host's, so the pool
// refunds it. What earlier billing hosts have booked stays on their counters, and this one books the rest.
#pragma once

#include "billing/pricing/true_up.hpp"
#include "daemon/engine/changes/adjustments.hpp"
#include "daemon/engine/state/cursors.hpp"

namespace allot::engine {

class TrueUps {
 public:
  TrueUps(Context& context, Quotas& quotas, Windows& windows, Allowances& allowances, Registry& registry,
          Adjustments& adjustments)
      : context_(context),
        quotas_(quotas),
        windows_(windows),
        allowances_(allowances),
        registry_(registry),
        adjustments_(adjustments) {}

  // Returns false, having booked nothing, if it must wait for the pool's word or for a new window.
  bool apply(const std::string& tenant, const billing::TrueUp& due);
  // What they have added to this host's counter and to earlier billing hosts', in all periods.
  [[nodiscard]] std::int64_t total(const std::string& tenant) const;
  void on_new_calendar(const std::string& tenant);
  // When another host bills the tenant.
  void give_up(const std::string& tenant);

 private:
  struct Budget {
    std::string tenant;
    std::string name;
    std::int64_t window_start_wall_ms;  // these two are zero if it has no window
    std::int64_t window_end_wall_ms;
    std::uint32_t quota;
    bool is_long;  // its window is a year, or it has none
    bool is_pooled;
  };

  [[nodiscard]] bool is_outdated(const std::string& tenant, const billing::TrueUp& due) const;
  [[nodiscard]] Budget budget_of(const std::string& tenant, std::uint32_t quota) const;
  [[nodiscard]] bool has_period_as_window(const Budget& budget, const billing::TrueUp& due) const;
  void book_in_period(const Budget& budget, Cursors old, Cursors inherited, const billing::TrueUp& due);
  void book_in_other_window(const Budget& budget, Cursors old, Cursors inherited, const billing::TrueUp& due);
  // It is below zero while an earlier billing host's part is missing.
  [[nodiscard]] std::int64_t outstanding_refund(Cursors all, const Cursors& inherited) const;
  [[nodiscard]] std::int64_t own_total(const std::string& tenant) const;
  void forget_refund(const std::string& tenant);
  // Returns how much of it the counter took.
  std::int64_t charge(const Budget& budget, std::int64_t units, Adjustments::Levels levels);
  void set_refund(const Budget& budget, std::int64_t units, std::int64_t outside_window);

  Context& context_;
  Quotas& quotas_;
  Windows& windows_;
  Allowances& allowances_;
  Registry& registry_;
  Adjustments& adjustments_;
};

}  // namespace allot::engine
