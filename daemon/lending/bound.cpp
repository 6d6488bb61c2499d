#include "daemon/lending/bound.hpp"

#include "daemon/lending/messages.hpp"
#include "daemon/lending/saturating.hpp"

namespace allot::lending {

std::vector<std::string> bounding_quotas(const std::string& pool, const config::Config& config) {
  const config::Domains& domains = *config.domains;
  if (config.domain.empty() || domains.may_spend(config.domain, pool)) return {};
  const std::shared_ptr<const config::Rule> pool_rule = config.rule_for(pool);
  if (!pool_rule || pool_rule->kind == config::QuotaKind::rate) return {};
  std::vector<std::string> quotas;
  for (const std::string& prefix : domains.named(config.domain)->prefixes) {
    if (!config::is_at_or_under(prefix, pool)) continue;
    // Only the prefix's own quota will do: a level between it and the pool is a pool too.
    const std::shared_ptr<const config::Rule> rule = config.rule_for(prefix);
    if (!rule || rule->scope != config::Scope::host || rule->shadow || rule->kind != pool_rule->kind ||
        rule->window != pool_rule->window) {
      return {};
    }
    quotas.push_back(prefix);
  }
  return quotas;
}

std::uint64_t bound_on(std::uint32_t quota, const config::Config& config,
                       const ledger::LedgerState& ledger_state) {
  const std::vector<std::string> names = bounding_quotas(ledger_state.account(quota).name, config);
  if (names.empty()) return kUnbounded;
  std::uint64_t own = 0;
  for (const std::string& name : names) {
    const std::uint64_t configured = config.rule_for(name)->limit;
    const auto overridden = ledger_state.overrides().find(name);
    own += overridden == ledger_state.overrides().end() ? configured
                                                        : overridden->second.limit.value_or(configured);
  }
  const ledger::AllowanceSet& booked = *ledger_state.allowance(quota);
  // What it spent in the last window, too late to be forgiven, is no part of its own count in this one.
  const std::uint64_t carried = std::min(own, saturating_sub(booked.earlier, booked.forgiven));
  // The ledger's usage may be forged, but its allowance was lent, perhaps under a higher limit.
  const std::uint64_t lent = saturating_sub(booked.granted, std::max(booked.earlier, booked.forgiven));
  return std::max(own + carried, lent);
}

}  // namespace allot::lending
