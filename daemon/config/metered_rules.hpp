// What a meter changes in the quotas that it bills, where they leave it unsaid: overruns are charged, and a
// calendar window turns on the tenant's clock. Any thread may call it.
#pragma once

#include "daemon/config/rule_set.hpp"

#include <mutex>
#include <tuple>

namespace allot::billing {
struct Catalog;
struct QuotaLevel;
}  // namespace allot::billing

namespace allot::config {

class MeteredRules {
 public:
  explicit MeteredRules(const billing::Catalog& catalog);

  // As `rules.find`. Names that get the same changes to one template get the same pointer.
  [[nodiscard]] std::shared_ptr<const Rule> find(const RuleSet& rules, std::string_view name) const;
  // The quotas at and above the name that count usage.
  [[nodiscard]] std::vector<billing::QuotaLevel> levels_of(const RuleSet& rules, std::string_view name) const;

 private:
  // Null unless the quota's window follows a tenant's.
  [[nodiscard]] const absl::TimeZone* tenants_zone(const RuleSet& rules, const Rule& rule,
                                                   std::string_view name) const;
  [[nodiscard]] bool is_billed(std::string_view name) const;

  std::vector<std::vector<std::string>> patterns_;  // the parts of each meter's quota
  absl::TimeZone default_zone_;
  std::map<std::string, absl::TimeZone, std::less<>> zones_;  // by tenant

  using Change = std::tuple<std::shared_ptr<const Rule>, bool, std::string>;  // charges; the zone's name
  mutable std::mutex mutex_;
  mutable std::map<Change, std::shared_ptr<const Rule>> changed_;
};

// Whether usage under a meter's `quota` reaches a rule. One above it is not enough if it has others below,
// for then the name is more likely a slip for one of those.
bool reaches_a_rule(const RuleSet& rules, std::string_view meter_quota);

}  // namespace allot::config
