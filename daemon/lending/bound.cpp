#include "daemon/lending/bound.hpp"

#include "daemon/lending/messages.hpp"
#include "daemon/lending/saturating.hpp"

namespace allot::lending {
namespace {

// Empty if they do not bound its use of the pool: if a prefix has no quota of the pool's kind and window, or
// the pool is a rate.
std::optional<std::uint64_t> sum_of_own_limits(const std::string& pool, const config::Config& config,
                                               const ledger::Books& books) {
  const config::Domains& domains = *config.domains;
  if (config.domain.empty() || domains.may_spend(config.domain, pool)) return std::nullopt;
  const std::shared_ptr<const config::Rule> pool_rule = config.rule_for(pool);
  if (!pool_rule || pool_rule->kind == config::Kind::rate) return std::nullopt;
  std::uint64_t sum = 0;
  for (const std::string& prefix : domains.named(config.domain)->prefixes) {
    if (!config::is_at_or_under(prefix, pool)) continue;
    // Only the prefix's own quota will do: a level between it and the pool is a pool too.
    const std::shared_ptr<const config::Rule> rule = config.rule_for(prefix);
    if (!rule || rule->scope != config::Scope::host || rule->shadow || rule->kind != pool_rule->kind ||
        rule->window != pool_rule->window) {
      return std::nullopt;
    }
    const auto overridden = books.overrides().find(prefix);
    sum +=
        overridden == books.overrides().end() ? rule->limit : overridden->second.limit.value_or(rule->limit);
  }
  return sum;
}

}  // namespace

std::uint64_t bound_on(std::uint32_t quota, const config::Config& config, const ledger::Books& books) {
  const std::optional<std::uint64_t> own = sum_of_own_limits(books.account(quota).name, config, books);
  if (!own) return kUnbounded;
  const ledger::LoanSet& loan = *books.loan(quota);
  // What it spent in the last window, too late to be forgiven, is no part of its own count in this one.
  const std::uint64_t carried = std::min(*own, saturating_sub(loan.earlier, loan.forgiven));
  // The ledger's usage may be forged, but its allowance was lent, perhaps under a higher limit.
  const std::uint64_t lent = saturating_sub(loan.allowance, std::max(loan.earlier, loan.forgiven));
  return std::max(*own + carried, lent);
}

}  // namespace allot::lending
