#include "billing/pricing/charges.hpp"

namespace allot::billing {

std::vector<Charge> ChargeSums::charges() const {
  std::vector<Charge> charges;
  charges.reserve(units_.size());
  for (const auto& [window, units] : units_)
    charges.push_back(
        {.quota = window.second, .units = units.saturated_whole(), .window_end_ms = window.first});
  return charges;
}

void Charger::charge(const std::vector<QuotaLevel>& levels, std::span<const TimedUsage> usage,
                     std::int64_t now_ms, std::vector<Charge>& charges) {
  for (const QuotaLevel& level : levels) {
    std::map<std::int64_t, Decimal> by_end;
    for (const TimedUsage& each : usage) {
      if (const auto end_ms = level.window_end_ms(each.time_ms, now_ms)) by_end[*end_ms] += each.quantity;
    }
    for (const auto& [end_ms, quantity] : by_end) {
      const auto [drafted, is_first] = drafted_.try_emplace({end_ms, level.name});
      Decimal& carry = drafted->second;
      if (const auto stored = is_first ? stored_.find(drafted->first) : stored_.end();
          stored != stored_.end())
        carry = stored->second;
      const Decimal whole = (carry + quantity).floor();
      carry += quantity - whole;
      charges.push_back({level.name, whole.saturated_whole(), carry.text(), end_ms});
    }
  }
}

void Charger::note_stored(const Charge& charge) {
  if (charge.carried != "0") {
    stored_[{charge.window_end_ms, charge.quota}] = Decimal::of(charge.carried);
  } else if (!stored_.empty()) {
    stored_.erase({charge.window_end_ms, charge.quota});
  }
}

void Charger::end_group(std::int64_t now_ms) {
  drafted_.clear();
  if (now_ms > 0) stored_.erase(stored_.lower_bound({1, ""}), stored_.lower_bound({now_ms + 1, ""}));
}

}  // namespace allot::billing
