// What changes in a quota that is a tenant's. Its plan may give it another rule. Where the rule leaves it
// unsaid, overruns of what is billed are charged, and a calendar window turns with the tenant's periods. Any
// thread may call it.
#pragma once

#include "billing/pricing/catalog.hpp"
#include "daemon/config/rules/price_changes.hpp"
#include "daemon/config/rules/rule_set.hpp"

#include <mutex>
#include <set>
#include <tuple>

namespace allot::config {

using PlanRules = std::map<std::string, std::vector<std::shared_ptr<const Rule>>, std::less<>>;

// What a fleet adds to the terms of its plans.
struct FleetPlanFacts {
  struct OfPlan {
    std::uint64_t sequence = 0;
    bool removed = false;
    std::string problem;  // why this host cannot use it, if so
    billing::Plan money;  // only then
  };

  std::map<std::string, OfPlan, std::less<>> plans;
  std::set<std::string> unusable_quotas;  // the patterns of the plans that have a problem
};

// What a tenant's state means for one of its quotas, beside the rule.
struct TenantTerms {
  bool inactive = false;   // suspended, ended, or on a plan that the config lacks
  bool is_budget = false;  // at or under the tenant's budget
  bool own_prices = false;
  bool needs_credit = false;  // its commits are billed to a prepaid tenant
  // Of a prepaid tenant's budget: the most that it may ever be charged, and below how much of that it is low.
  std::optional<std::uint64_t> credit;
  std::optional<std::uint64_t> low_credit;  // empty while an expiry or a fee awaits the invoices' word
  bool awaits_balance = false;              // that credit is of other prices or terms, so nothing is granted
  std::uint32_t top_ups = 0;
  std::uint64_t awaited_top_ups = 0;  // the sum of those that count only once a balance allows for them
  std::uint64_t version = 0;          // rises with whatever changes these or the rule, alike on every host
  std::int64_t changes_at_ms = 0;     // when time alone will; zero for never
  bool operator==(const TenantTerms&) const = default;
};

// A tenant's plan at one time.
struct Subscription {
  std::string_view plan;  // empty for none
  bool has_ended = false;

  static Subscription of(const ledger::Tenant& tenant, const billing::Catalog& catalog, absl::Time time);
};

// Whether it is a top-up that has expired, and the tenant's balance does not yet allow for that.
bool has_expired_since_balance(const ledger::Tenant& tenant, const ledger::TenantChanged& change,
                               std::int64_t wall_ms);

// The last period whose lump sums a balance of that time allows for. It looks a little ahead, so that calls
// need not stop when a period turns.
inline constexpr absl::Duration kLumpSumsLookAhead = absl::Minutes(1);
inline billing::Period covered_by_balance(const billing::Calendar& calendar, std::int64_t wall_ms) {
  return calendar.period_at(absl::FromUnixMillis(wall_ms) + kLumpSumsLookAhead);
}

class TenantRules {
 public:
  // `billed` are the names whose commits are billed.
  TenantRules(const billing::Catalog& catalog, const std::vector<std::string>& billed, PlanRules plans,
              FleetPlanFacts fleet);

  // As `rules.find`. Names that get the same changes to one template get the same pointer.
  [[nodiscard]] std::shared_ptr<const Rule> find(const RuleSet& rules, std::string_view name,
                                                 const TenantsAt& at) const;
  // The quotas at and above the name that count usage.
  [[nodiscard]] std::vector<billing::QuotaLevel> levels_of(const RuleSet& rules, std::string_view name,
                                                           const TenantsAt& at) const;
  // Empty if the name has no tenant in it.
  [[nodiscard]] std::string_view tenant_of(std::string_view name) const;
  [[nodiscard]] TenantTerms terms_of(std::string_view name, const TenantsAt& at) const;
  // For the `basis` of a balance that allows for so many of the tenant's changes. One that `counts_on_all`
  // prices staying as they are does not outlast even a harmless change.
  [[nodiscard]] ledger::Hash basis_of(const ledger::Tenant& tenant, std::size_t changes,
                                      const PriceChanges& prices, bool counts_on_all) const;
  // Whether its balance was worked out under these prices and plans. With none, whether there are no prices.
  [[nodiscard]] bool balance_stands(const ledger::Tenant& tenant, const PriceChanges& prices) const;
  // Whether a plan or the budget names it, so that it is meant to be the same on every host.
  [[nodiscard]] bool is_sold(std::string_view name) const;
  // The names that the tenant's plans and budget give it, without those that have a *.
  [[nodiscard]] std::set<std::string> quotas_of(std::string_view tenant) const;
  // Whether any price that it may pay has lump sums. Its top-ups then count once its balance allows for them.
  [[nodiscard]] bool meets_lump_sums(std::string_view tenant) const;
  // By name: all of each plan's terms, in words.
  [[nodiscard]] std::map<std::string, std::string> describe_plans() const;
  [[nodiscard]] std::vector<std::shared_ptr<const Rule>> rules_of_plan(std::string_view plan) const;
  [[nodiscard]] const FleetPlanFacts& fleet() const { return fleet_; }

 private:
  using Pattern = std::vector<std::string>;

  [[nodiscard]] std::shared_ptr<const Rule> of_plan(std::string_view plan, std::string_view name) const;
  [[nodiscard]] std::optional<Window> tenants_window(const RuleSet& rules, const Rule& rule,
                                                     std::string_view name, const TenantsAt& at) const;
  void add_credit(const ledger::Tenant& tenant, const billing::Plan& plan, std::int64_t wall_ms,
                  TenantTerms& terms) const;

  billing::Catalog catalog_;  // without its meters
  std::set<std::string, std::less<>> with_own_prices_;
  std::set<std::string, std::less<>> with_lump_sums_;  // the empty name stands for the list
  std::vector<std::string> priced_quotas_;             // those of the meters that may cost something
  std::vector<Pattern> billed_;
  std::vector<Pattern> patterns_;  // those, and the plans'
  std::set<std::string> sold_;
  PlanRules plans_;
  FleetPlanFacts fleet_;

  // The written rule, the plan's, whether it charges overruns, and its window's zone and anchor day.
  using Change = std::tuple<std::shared_ptr<const Rule>, const Rule*, bool, std::string, int>;
  mutable std::mutex mutex_;
  mutable std::map<Change, std::shared_ptr<const Rule>> changed_;
};

// Whether a quota or template is at, above or under some name of the pattern.
bool lies_on_path_of(std::string_view name, std::string_view pattern);
// Whether usage under a meter's `quota` reaches a rule. One above it is not enough if it has others below,
// for then the name is more likely a slip for one of those.
bool reaches_a_rule(const RuleSet& rules, std::string_view meter_quota);

}  // namespace allot::config
