// Keeps each tenant's budget in step with its invoice: it charges what clients could not price, tells them
// the tier that the tenant has reached, and works out how much a prepaid tenant's credit leaves. For
// billing's thread.
//
// Each figure is absolute, and allows for what the budget has been charged for the same facts. So commits
// that come meanwhile, and a review that is repeated or lost in a crash, change nothing.
#pragma once

#include <chrono>
#include <set>

#include "daemon/metering/in_turn.hpp"
#include "daemon/metering/incoming_sums.hpp"
#include "daemon/metering/tier_watch.hpp"
#include "daemon/metering/true_ups.hpp"

namespace allot::metering {

class BillingState;

class Budgets {
 public:
  explicit Budgets(BillingState& billing_state) : billing_state_(billing_state) {}

  void follow(const billing::Catalog& catalog);
  // Whether commits must be read promptly, since they can leave a budget short of its invoice.
  [[nodiscard]] bool follows_commits() const { return trues_up_; }
  [[nodiscard]] bool has_prepaid() const { return has_prepaid_; }
  // Whether the last run has left a true-up until its pool answers.
  [[nodiscard]] bool awaits_pools() const { return awaits_pools_; }

  void on_usage(std::string_view tenant, const billing::Price* price, std::uint64_t amount);
  // Returns the tiers to tell that host, if it may not have charged the usage what it costs.
  const TiersReached* on_other_hosts_usage(const std::string& tenant, const NewUsage& usage);
  void on_billing_hosts_tiers(const std::string& tenant, TiersReached tiers);
  void on_change(const std::string& tenant);
  // Reviews those that are due, for a bounded time.
  void run();
  // Reviews it now, and returns what it was charged in all for facts.
  Decimal review(const std::string& tenant);

 private:
  using Clock = std::chrono::steady_clock;
  struct Watch {
    TierWatch tiers;
    EarlierTrueUps earlier;
    absl::Time next = absl::InfiniteFuture();
    std::optional<Decimal> withheld;  // by its balance, if this process has set or checked that
  };
  struct Review {
    BudgetUpdate update;
    Decimal charged;
    std::optional<billing::CreditStanding> credit;  // of a prepaid tenant
    ledger::TenantPtr record;
    absl::Time time;
    // Of its credit, for lump sums (billing/pricing/lump_sums.hpp). It is negative where the rest of a
    // package may be used beyond the credit.
    Decimal withheld;
    Decimal withheld_of_top_ups;       // besides, where those count before a balance allows for them
    Decimal withheld_before;           // or less
    ledger::BalanceSet balance;        // the one in force
    bool sells_only_packages = false;  // then any other price would change what is withheld
  };

  void follow_placement();
  Review prepare(const std::string& tenant);
  TiersReached note_tiers(const billing::TenantAccount& account, const std::vector<billing::Line>& lines);
  void note_lump_sums(billing::TenantAccount& account, const std::vector<billing::Line>& lines,
                      Review& review);
  void withhold_more(std::vector<Review>& reviews);
  std::vector<Decimal> finish(std::vector<Review>& reviews);
  [[nodiscard]] std::optional<ledger::BalanceSet> balance_after(const Review& review,
                                                                const Decimal& charged) const;
  [[nodiscard]] bool awaits_other_hosts(const ledger::Tenant& tenant) const;
  [[nodiscard]] bool is_ever_prepaid(const ledger::Tenant* tenant) const;
  [[nodiscard]] bool may_open_a_balance(const ledger::Tenant* tenant) const;
  void look_soon(const std::string& tenant, bool is_urgent);
  void look_by(const std::string& tenant, absl::Time time);
  std::optional<std::string> next_due();

  BillingState& billing_state_;
  bool has_budget_ = false;
  bool trues_up_ = false;
  bool has_prepaid_ = false;
  bool in_fleet_ = false;
  bool all_have_sent_ = false;
  bool awaits_pools_ = false;
  std::int64_t prices_ms_ = 0;  // their last change
  Clock::time_point usage_awaited_until_;
  InTurn urgent_;
  std::set<std::string, std::less<>> later_;
  std::optional<std::string> swept_to_;  // after a start or a reload, every tenant is looked at
  std::set<std::pair<absl::Time, std::string>> timers_;
  std::map<std::string, Watch, std::less<>> watches_;
};

}  // namespace allot::metering
