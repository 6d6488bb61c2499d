#include "daemon/engine/thresholds.hpp"

#include <spdlog/spdlog.h>

namespace allot::engine {
namespace {

std::uint64_t usage_of(const Context& context, const Quotas& quotas, std::uint32_t quota) {
  if (quotas.kind(quota) != shm::Kind::rate) return context.books.account(quota).used();
  return shm::bucket_standing(context.segment.records[quota], context.now).committed;
}

}  // namespace

void announce_threshold(Context& context, const Quotas& quotas, std::uint32_t quota) {
  const config::Rule* rule = quotas.rule(quota);
  if (rule == nullptr) return;
  const ledger::Account& account = context.books.account(quota);
  for (const std::uint8_t percent : rule->soft_percents) {
    if (percent <= account.threshold_percent) continue;
    const std::uint64_t used = usage_of(context, quotas, quota);
    if (used == 0 || shm::u128{used} * 100 < shm::u128{quotas.limit(quota)} * percent) return;
    context.recorder.record(ledger::ThresholdSet{quota, percent});
    ++context.tally.thresholds;
    spdlog::warn("{} has reached {}% of its limit: {} of {}", account.name, percent, used,
                 quotas.limit(quota));
  }
}

void rearm_threshold(Context& context, const Quotas& quotas, std::uint32_t quota) {
  const std::uint8_t percent = context.books.account(quota).threshold_percent;
  if (percent == 0 || quotas.rule(quota) == nullptr || quotas.rule(quota)->window) return;
  if (shm::u128{usage_of(context, quotas, quota)} * 200 <= shm::u128{quotas.limit(quota)} * percent) {
    context.recorder.record(ledger::ThresholdSet{quota, 0});
  }
}

}  // namespace allot::engine
