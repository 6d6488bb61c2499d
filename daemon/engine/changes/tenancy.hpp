// Brings a tenant's quotas and prices in line with its history, its invoices and the time.
#pragma once

#include "billing/pricing/true_up.hpp"
#include "daemon/engine/changes/adjustments.hpp"

namespace allot::engine {

class Tenancy {
 public:
  Tenancy(Context& context, Quotas& quotas, Thresholds& thresholds, Allowances& allowances,
          Registry& registry, Adjustments& adjustments)
      : context_(context),
        quotas_(quotas),
        thresholds_(thresholds),
        allowances_(allowances),
        registry_(registry),
        adjustments_(adjustments) {}

  // Each is in force when it returns. One that the ledger state has, or that does not follow it, is passed
  // over.
  void apply(const ledger::TenantChanged& change);
  void apply(const ledger::BalanceSet& balance);

  // Brings the tenant's budget to that. It is empty if another host bills the tenant.
  void true_up(const std::string& tenant, const std::optional<billing::TrueUp>& due);
  // The sum of all of them, in every period.
  [[nodiscard]] std::int64_t trued_up(const std::string& tenant) const;
  // How many units the period has had of each tiered price, by its tier key.
  void set_tiers(const std::string& tenant, const std::string& period,
                 const std::map<std::string, std::uint64_t>& reached);

  // Takes up what time has changed, a bounded amount at once.
  void run();
  // Hands over the quotas that have been resolved again.
  std::vector<std::uint32_t> take_refreshed() { return std::exchange(refreshed_, {}); }
  // Why the config will not do for the tenants that there are.
  [[nodiscard]] std::optional<std::string> objection_to(const config::Config& config) const;

 private:
  void refresh(const std::string& tenant, const std::function<void()>& change);
  void refresh(std::uint32_t quota);
  void set_refund(const std::string& budget, std::int64_t period_end_ms, std::uint64_t units);
  // Makes all that the period's true-ups have added to this host's counter come to `units`.
  void charge_difference(const std::string& tenant, const std::string& name, const billing::TrueUp& due,
                         std::int64_t units);
  // Drops the cursors under `all` that are not under `kept`.
  void forget_others(const std::string& all, const std::string& kept);

  Context& context_;
  Quotas& quotas_;
  Thresholds& thresholds_;
  Allowances& allowances_;
  Registry& registry_;
  Adjustments& adjustments_;
  std::vector<std::uint32_t> refreshed_;
  bool is_announcing_ = false;
};

}  // namespace allot::engine
