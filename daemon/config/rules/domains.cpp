#include "daemon/config/rules/domains.hpp"

#include "billing/pricing/catalog.hpp"
#include "daemon/config/rules/name.hpp"

#include <algorithm>

namespace allot::config {

bool Domain::has_member(uid_t user, std::span<const gid_t> its_groups) const {
  return std::ranges::count(users, user) != 0 ||
         std::ranges::find_first_of(groups, its_groups) != groups.end();
}

Domains::Domains(std::vector<Domain> domains, std::vector<std::string> metered)
    : domains_(std::move(domains)), metered_(std::move(metered)) {
  for (std::size_t index = 0; index < domains_.size(); ++index) {
    for (const std::string& prefix : domains_[index].prefixes) {
      at_prefix_[prefix].set(index);
      for (std::size_t end = prefix.find('/'); end != std::string::npos; end = prefix.find('/', end + 1))
        above_prefix_[prefix.substr(0, end)].set(index);
    }
  }
}

// The domains with a prefix at or above the quota.
Domains::Set Domains::covering(std::string_view quota) const {
  Set set;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = quota.find('/', end + 1);
    if (const auto found = at_prefix_.find(quota.substr(0, end)); found != at_prefix_.end())
      set |= found->second;
  }
  return set;
}

// Those, and the domains with a prefix below it.
Domains::Set Domains::reaching(std::string_view quota) const {
  const auto found = above_prefix_.find(quota);
  return covering(quota) | (found == above_prefix_.end() ? Set() : found->second);
}

bool Domains::has(const Set& set, std::string_view domain_name) const {
  const Domain* const domain = named(domain_name);
  return domain != nullptr && set.test(domain - domains_.data());
}

const Domain* Domains::named(std::string_view name) const {
  const auto found = std::ranges::find(domains_, name, &Domain::name);
  return found == domains_.end() ? nullptr : &*found;
}

const Domain* Domains::of_peer(uid_t user, std::span<const gid_t> groups) const {
  for (const std::span<const gid_t> counted : {std::span<const gid_t>(), groups}) {
    for (const Domain& domain : domains_) {
      if (domain.has_member(user, counted)) return &domain;
    }
  }
  return nullptr;
}

const Domain* Domains::of_quota(std::string_view quota) const {
  const Set owners = covering(quota);
  if (owners.none() || reaching(quota).count() > 1) return nullptr;
  std::size_t index = 0;
  while (!owners.test(index)) ++index;
  return &domains_[index];
}

bool Domains::is_pool(std::string_view quota) const { return reaching(quota).any() && !of_quota(quota); }

bool Domains::serves(std::string_view domain, std::string_view quota) const {
  return domain.empty() ? of_quota(quota) == nullptr : has(reaching(quota), domain);
}

bool Domains::may_spend(std::string_view domain, std::string_view quota) const {
  return domain.empty() ? of_quota(quota) == nullptr : has(covering(quota), domain);
}

std::vector<std::string> Domains::quotas_of(std::string_view tenant) const {
  if (tenant.find('/') != std::string_view::npos) return {};
  std::vector<std::string> quotas = metered_;
  for (std::string& quota : quotas)
    quota.replace(quota.find(billing::kTenantPart), billing::kTenantPart.size(), tenant);
  return quotas;
}

const Domain* Domains::of_tenant(std::string_view tenant) const {
  if (domains_.empty()) return nullptr;
  for (const Domain& domain : domains_) {
    if (std::ranges::count(domain.tenants, tenant) != 0) return &domain;
  }
  for (const std::string& quota : quotas_of(tenant)) {
    if (const Domain* const domain = of_quota(quota)) return domain;
  }
  return nullptr;
}

bool Domains::bills(std::string_view domain, std::string_view tenant) const {
  if (const Domain* const home = of_tenant(tenant)) return home->name == domain;
  return domain.empty() || std::ranges::any_of(quotas_of(tenant), [&](const std::string& quota) {
           return may_spend(domain, quota);
         });
}

}  // namespace allot::config
