#include "ledger/quota/tenants.hpp"

#include <algorithm>
#include <mutex>

namespace allot::ledger {
namespace {

const TenantChanged* last_that(const std::vector<TenantChanged>& changes, const auto& is_it) {
  const auto found = std::find_if(changes.rbegin(), changes.rend(), is_it);
  return found == changes.rend() ? nullptr : &*found;
}

}  // namespace

// The latest decision holds from its day on, whatever had been planned for later.
const TenantChanged* Tenant::plan_on(std::int64_t day) const {
  return last_that(
      changes, [&](const TenantChanged& change) { return starts_or_ends_plan(change) && change.day <= day; });
}

bool Tenant::is_suspended() const {
  const TenantChanged* const last = last_that(changes, [](const TenantChanged& change) {
    return change.action == TenantAction::suspend || change.action == TenantAction::resume;
  });
  return last != nullptr && last->action == TenantAction::suspend;
}

std::string_view Tenant::time_zone() const {
  const TenantChanged* const last =
      last_that(changes, [](const TenantChanged& change) { return !change.time_zone.empty(); });
  return last != nullptr ? last->time_zone : std::string_view();
}

std::uint8_t Tenant::anchor_day() const {
  const TenantChanged* const last =
      last_that(changes, [](const TenantChanged& change) { return change.anchor_day != 0; });
  return last != nullptr ? last->anchor_day : 0;
}

// Readers get a tenant only under the mutex, so one that none of them holds now can be changed in place.
Tenant& Tenants::for_change(std::shared_ptr<Tenant>& tenant) {
  // The copy's increment acquires the last reader's release.
  if (std::shared_ptr<Tenant>(tenant).use_count() > 2) tenant = std::make_shared<Tenant>(*tenant);
  return *tenant;
}

void Tenants::apply(const TenantChanged& event) {
  const std::unique_lock lock(mutex_);
  auto found = by_name_.find(event.tenant);
  if (event.action > TenantAction::credit || event.anchor_day > 31 || event.tenant.empty() ||
      event.number > (found == by_name_.end() ? 0 : found->second->changes.size()))
    throw BadEvent("a tenant's change does not follow its last");
  if (found == by_name_.end()) found = by_name_.emplace(event.tenant, std::make_shared<Tenant>()).first;
  std::vector<TenantChanged>& changes = for_change(found->second).changes;
  changes.resize(event.number);
  changes.push_back(event);
}

void Tenants::apply(const BalanceSet& event) {
  const std::unique_lock lock(mutex_);
  const auto found = by_name_.find(event.tenant);
  if (found == by_name_.end()) throw BadEvent("a balance names an unknown tenant");
  for_change(found->second).balance = event;
}

TenantPtr Tenants::find(std::string_view name) const {
  const std::shared_lock lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::vector<TenantPtr> Tenants::page(std::string_view after, std::size_t limit) const {
  const std::shared_lock lock(mutex_);
  std::vector<TenantPtr> found;
  for (auto next = by_name_.upper_bound(after); next != by_name_.end() && found.size() < limit; ++next)
    found.push_back(next->second);
  return found;
}

std::size_t Tenants::size() const {
  const std::shared_lock lock(mutex_);
  return by_name_.size();
}

}  // namespace allot::ledger
