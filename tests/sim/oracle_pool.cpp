// Holds what this host and its rival have really granted against the limit that they share. It takes nothing
// from the lender.
#include "tests/sim/oracle.hpp"

namespace allot::sim {

void Oracle::on_rival(const std::string& name, std::uint64_t held, std::int64_t committed) {
  after_write();
  Level& level = levels_.at(name);
  const bool is_grant = held > std::exchange(level.rival_held, held);
  if (committed != 0) level.rival_changes.push_back({committed, machine_.wall_ms()});
  if (committed > 0) spend_from_pool(level, committed);
  if (is_grant) check_pool(level);
}

// A rate's bucket is drawn from when a hold is committed; until then the hold counts by itself.
void Oracle::spend_from_pool(Level& level, std::uint64_t amount) {
  const std::int64_t now_us = machine_.monotonic_ns() / 1000;
  const auto elapsed_us = static_cast<double>(now_us - std::exchange(level.pool_debt_at_us, now_us));
  level.pool_debt =
      std::max(level.pool_debt - level.units_per_us * elapsed_us, 0.0) + static_cast<double>(amount);
}

void Oracle::check_pool(Level& level) {
  if (!level.lent || configs_.size() != 1 || !trusts_counters) return;
  const config::Rule& rule = *configs_.front()->rule_for(level.name);
  std::uint64_t granted = level.reserved + level.rival_held;
  if (rule.kind == config::QuotaKind::rate) {
    spend_from_pool(level, 0);
    granted += static_cast<std::uint64_t>(level.pool_debt);
  } else {
    granted += least_committed(level) + least_of(level.rival_changes, level.window);
  }
  require(granted <= rule.limit + rule.borrow + level.overrun + level.excused,
          "no oversell: {} and its rival have granted {} of {}", level.name, granted, rule.limit);
  mark("pool full", granted >= rule.limit);
  mark("granted past the pool's limit", granted > rule.limit + level.overrun + level.excused);
}

}  // namespace allot::sim
