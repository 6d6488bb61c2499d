// The part of Quotas that knows whose a quota or a price is.
#include "daemon/engine/policy/quotas.hpp"

namespace allot::engine {

void Quotas::resolve_tenant(Rules& rules, const config::Config& config, std::uint32_t quota) const {
  if (const auto old = rules.owned.find(quota); old != rules.owned.end()) {
    rules.by_tenant.erase({old->second.tenant, quota});
    rules.by_change.erase({old->second.terms.changes_at_ms, quota});
    rules.owned.erase(old);
  }
  if (const auto old = rules.prices.extract(quota); old && old.mapped().tenant.empty()) --rules.listed_prices;
  const ledger::Account& account = context_.ledger_state.account(quota);
  std::string_view tenant;
  config::TenantTerms terms;
  if (account.is_price()) {
    const ListedPrice& listed = rules.prices[quota] =
        price_named(context_, config, account.name).value_or(ListedPrice());
    tenant = listed.tenant;
    if (tenant.empty()) ++rules.listed_prices;
    terms.changes_at_ms = listed.changes_at_ms;
  } else if (account.is_open() && config.metering.rules) {
    tenant = config.metering.rules->tenant_of(account.name);
    if (!tenant.empty()) terms = config.metering.rules->terms_of(account.name, context_.tenants());
    terms.own_prices |= terms.credit && config.metering.lacks_fleet_prices;
    terms.awaits_balance =
        terms.credit && !config.metering.rules->balance_stands(*context_.ledger_state.tenants().find(tenant),
                                                               config.metering.price_changes);
  }
  if (tenant.empty() && terms.changes_at_ms == 0) return;
  const std::size_t hash = std::hash<std::string_view>()(tenant);
  rules.owned[quota] = {hash, terms};
  if (!tenant.empty()) rules.by_tenant.emplace(hash, quota);
  if (terms.changes_at_ms != 0) rules.by_change.emplace(terms.changes_at_ms, quota);
}

const config::TenantTerms& Quotas::tenant_terms(std::uint32_t quota) const {
  static const config::TenantTerms kNone;
  const auto found = rules_.owned.find(quota);
  return found == rules_.owned.end() ? kNone : found->second.terms;
}

const ListedPrice* Quotas::price(std::uint32_t quota) const {
  const auto found = rules_.prices.find(quota);
  return found == rules_.prices.end() ? nullptr : &found->second;
}

std::vector<std::uint32_t> Quotas::of_tenant(std::string_view tenant) const {
  const std::size_t hash = std::hash<std::string_view>()(tenant);
  std::vector<std::uint32_t> found;
  for (auto next = rules_.by_tenant.lower_bound({hash, 0});
       next != rules_.by_tenant.end() && next->first == hash; ++next)
    found.push_back(next->second);
  std::ranges::stable_sort(found, {},
                           [&](std::uint32_t quota) { return context_.ledger_state.account(quota).depth; });
  return found;
}

std::optional<std::uint32_t> Quotas::next_outdated() const {
  if (rules_.by_change.empty() || rules_.by_change.begin()->first > context_.wall(context_.now.ms))
    return std::nullopt;
  return rules_.by_change.begin()->second;
}

// A change counts for more than the overrides that can stand at once, and an expiry for one.
std::uint64_t Quotas::terms_version(std::uint32_t quota) const {
  constexpr std::uint64_t kChange = 32;
  const std::string& name = context_.ledger_state.account(quota).name;
  const std::uint64_t changes = context_.ledger_state.cursor(std::string(kFleetOverrides) + name);
  return tenant_terms(quota).version +
         saturating_sub(kChange * changes, context_.ledger_state.overrides_of(name).size());
}

std::optional<lending::Terms> Quotas::fleet_terms(std::string_view name) const {
  const std::shared_ptr<const config::Rule> rule = context_.rule_for(name);
  if (!rule || rule->scope != config::Scope::fleet) return std::nullopt;
  lending::Terms terms = lending::Terms::of(*rule);
  if (const ledger::Override* set = override_for(name, *rule)) {
    terms.limit = *set->limit;
    if (set->rate_units != 0) terms.rate = {set->rate_units, set->rate_period_ms};
  }
  return terms;
}

}  // namespace allot::engine
