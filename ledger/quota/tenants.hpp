// The tenants that have been set up at run time, each with its whole history. The ledger state's thread
// changes them, and any thread may read them: a tenant that a reader holds never changes.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <shared_mutex>
#include <vector>

#include "ledger/quota/events.hpp"

namespace allot::ledger {

struct Tenant {
  std::vector<TenantChanged> changes;  // never empty
  BalanceSet balance;

  [[nodiscard]] const std::string& name() const { return changes.front().tenant; }
  // The change that gave it the plan of that day, or that ended it. Null if there is none.
  [[nodiscard]] const TenantChanged* plan_on(std::int64_t day) const;
  [[nodiscard]] bool is_suspended() const;
  [[nodiscard]] std::string_view time_zone() const;  // empty unless it has its own
  [[nodiscard]] std::uint8_t anchor_day() const;     // zero unless it has its own
};
using TenantPtr = std::shared_ptr<const Tenant>;

inline bool starts_or_ends_plan(const TenantChanged& change) {
  return change.action == TenantAction::end || (change.action == TenantAction::set && !change.name.empty());
}

inline bool changes_calendar(const TenantChanged& change) {
  return change.anchor_day != 0 || !change.time_zone.empty();
}

// Of a request that found the tenant as it asked.
inline bool has_only_a_key(const TenantChanged& change) {
  return change.number != 0 && change.action == TenantAction::set && change.name.empty() &&
         !changes_calendar(change);
}

inline bool sets_terms(const TenantChanged& change) {
  return change.action != TenantAction::credit && !has_only_a_key(change);
}

class Tenants {
 public:
  // Both throw BadEvent.
  void apply(const TenantChanged& event);
  void apply(const BalanceSet& event);

  // Null for a stranger.
  [[nodiscard]] TenantPtr find(std::string_view name) const;
  // Ascending by name.
  [[nodiscard]] std::vector<TenantPtr> page(std::string_view after = "", std::size_t limit = SIZE_MAX) const;
  [[nodiscard]] std::size_t size() const;

 private:
  static Tenant& for_change(std::shared_ptr<Tenant>& tenant);

  mutable std::shared_mutex mutex_;
  absl::btree_map<std::string, std::shared_ptr<Tenant>, std::less<>> by_name_;
};

}  // namespace allot::ledger
