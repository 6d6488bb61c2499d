#include "daemon/domains/bound.hpp"

namespace allot::domains {

std::optional<std::uint64_t> bound_on(const std::string& pool, const config::Config& config,
                                      const ledger::Books& books) {
  const config::Domains& domains = *config.domains;
  const std::shared_ptr<const config::Rule> pool_rule = config.rule_for(pool);
  if (!pool_rule || pool_rule->kind == config::Kind::rate || domains.may_spend(config.domain, pool))
    return std::nullopt;
  std::uint64_t bound = 0;
  for (const std::string& prefix : domains.named(config.domain)->prefixes) {
    if (!config::is_at_or_under(prefix, pool)) continue;
    // Only the prefix's own quota will do: a level between it and the pool is a pool too.
    const std::shared_ptr<const config::Rule> rule = config.rule_for(prefix);
    if (!rule || rule->scope != config::Scope::host || rule->shadow || rule->kind != pool_rule->kind ||
        rule->window != pool_rule->window) {
      return std::nullopt;
    }
    const auto overridden = books.overrides().find(prefix);
    bound +=
        overridden == books.overrides().end() ? rule->limit : overridden->second.limit.value_or(rule->limit);
  }
  return bound;
}

}  // namespace allot::domains
