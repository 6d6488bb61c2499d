// Brings a tenant's quotas and prices in line with its history, its balance and the time.
#pragma once

#include "daemon/engine/changes/true_ups.hpp"

namespace allot::engine {

class Tenancy {
 public:
  Tenancy(Context& context, Quotas& quotas, Thresholds& thresholds, Allowances& allowances,
          Registry& registry, TrueUps& true_ups)
      : context_(context),
        quotas_(quotas),
        thresholds_(thresholds),
        allowances_(allowances),
        registry_(registry),
        true_ups_(true_ups) {}

  // Each is in force when it returns. One that the ledger state has, or that does not follow it, is passed
  // over.
  void apply(const ledger::TenantChanged& change);
  void apply(const ledger::BalanceSet& balance);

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

  Context& context_;
  Quotas& quotas_;
  Thresholds& thresholds_;
  Allowances& allowances_;
  Registry& registry_;
  TrueUps& true_ups_;
  std::vector<std::uint32_t> refreshed_;
  bool is_announcing_ = false;
};

}  // namespace allot::engine
