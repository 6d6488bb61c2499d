#include "daemon/engine/policy/shares.hpp"

#include <cmath>
#include <limits>

namespace allot::engine {
namespace {

constexpr std::uint64_t kDemandLastsMs = 500;
constexpr std::uint64_t kSharePeriodMs = 5;
constexpr std::size_t kContendersPerMs = 200;

struct Appetite {
  double guarantee;
  double weight;
  double floor;  // what it has whatever its share: its guarantee, or what it has committed
  double demand;

  [[nodiscard]] double above_floor(double per_weight) const {
    return std::max(std::min(guarantee + weight * per_weight, demand), floor) - floor;
  }
};

double total_above_floors(const std::vector<Appetite>& appetites, double per_weight) {
  double total = 0;
  for (const Appetite& appetite : appetites) total += appetite.above_floor(per_weight);
  return total;
}

// The largest share for each unit of weight that `room` can cover, rounded down and never zero.
float water_level(const std::vector<Appetite>& appetites, double room, double limit) {
  auto low = std::bit_cast<std::uint32_t>(std::numeric_limits<float>::min());
  auto high = std::bit_cast<std::uint32_t>(static_cast<float>(limit + 1));
  // Positive floats are ordered as their bits are.
  while (high - low > 1) {
    const std::uint32_t middle = low + (high - low) / 2;
    (total_above_floors(appetites, std::bit_cast<float>(middle)) <= room ? low : high) = middle;
  }
  return std::bit_cast<float>(low);
}

}  // namespace

std::uint64_t Shares::usage(std::uint32_t parent, std::uint32_t child) const {
  const ledger::Account& account = context_.ledger_state.account(child);
  return quotas_.kind(parent) == shm::Kind::concurrency ? account.reserved : account.used();
}

Shares::Contender* Shares::contender(std::uint32_t child) {
  const std::uint32_t parent = quotas_.ruled_parent(child);
  if (!quotas_.is_shared(parent) || !shm::is_counted(quotas_.kind(parent)) ||
      !shm::is_counted(quotas_.kind(child)))
    return nullptr;
  Contender& found = families_[parent][child];
  observe(parent, child, found);
  return &found;
}

void Shares::observe(std::uint32_t parent, std::uint32_t child, Contender& contender) const {
  const std::uint64_t used = usage(parent, child);
  if (used < contender.peak && context_.now.ms < contender.peak_until_ms) return;
  contender.peak = used;
  contender.peak_until_ms = context_.now.ms + kDemandLastsMs;
}

void Shares::on_refusal(std::uint32_t child) {
  Contender* const refused = contender(child);
  if (refused == nullptr) return;
  if (refused->hungry_until_ms <= context_.now.ms &&
      families_[quotas_.ruled_parent(child)].size() < kContendersPerMs)
    next_run_ms_ = 0;
  competing_until_ms_[quotas_.ruled_parent(child)] = refused->hungry_until_ms =
      context_.now.ms + kDemandLastsMs;
}

void Shares::run() {
  if (context_.now.ms < next_run_ms_) return;
  std::size_t contenders = 0;
  for (const auto& [parent, until_ms] : competing_until_ms_) {
    contenders += families_[parent].size();
    divide(parent, families_[parent]);
  }
  std::erase_if(competing_until_ms_, [&](const auto& entry) { return entry.second <= context_.now.ms; });
  next_run_ms_ = context_.now.ms + kSharePeriodMs + contenders / kContendersPerMs;
}

void Shares::track_lead(std::uint32_t parent, std::uint32_t child, Contender& contender) {
  const config::Rule& rule = *quotas_.rule(child);
  const Quotas::Extras shares = quotas_.extras(parent);
  const bool competes = contender.hungry_until_ms > context_.now.ms && shares.share_per_weight != 0 &&
                        shares.share_priority == rule.priority.value_or(0) &&
                        quotas_.kind(parent) == shm::Kind::concurrency;
  const std::uint64_t since_ms = std::exchange(contender.led_until_ms, competes ? context_.now.ms : 0);
  const double share =
      static_cast<double>(rule.guarantee) + double{shares.share_per_weight} * rule.weight.value_or(1);
  const double above = static_cast<double>(usage(parent, child)) - share;
  contender.lead = competes && since_ms != 0
                       ? contender.lead + above * static_cast<double>(context_.now.ms - since_ms)
                       : 0;
  set_ahead(child, contender.lead > 0);
}

void Shares::set_ahead(std::uint32_t child, bool ahead) {
  Quotas::Extras extras = quotas_.extras(child);
  extras.ahead_of_share = ahead;
  quotas_.set_extras(child, extras);
}

void Shares::divide(std::uint32_t parent, Family& family) {
  const bool still_shared = quotas_.is_shared(parent) && shm::is_counted(quotas_.kind(parent));
  absl::erase_if(family, [&](auto& member) {
    auto& [child, contender] = member;
    if (!still_shared || !shm::is_counted(quotas_.kind(child)) || quotas_.ruled_parent(child) != parent) {
      set_ahead(child, false);
      return true;
    }
    observe(parent, child, contender);
    track_lead(parent, child, contender);
    return contender.peak == 0 && contender.hungry_until_ms <= context_.now.ms;
  });

  const double limit = still_shared ? static_cast<double>(quotas_.limit(parent)) : 0;
  double room = limit;
  for (const std::uint32_t child : quotas_.guaranteed_children(parent))
    room -= static_cast<double>(quotas_.rule(child)->guarantee);
  std::map<std::int16_t, std::vector<Appetite>, std::greater<>> by_priority;
  bool anyone_hungry = false;
  for (const auto& [child, contender] : family) {
    const config::Rule& rule = *quotas_.rule(child);
    const bool hungry = contender.hungry_until_ms > context_.now.ms;
    const std::uint64_t spent =
        quotas_.kind(parent) == shm::Kind::capacity ? context_.ledger_state.account(child).committed : 0;
    const Appetite appetite{static_cast<double>(rule.guarantee), static_cast<double>(rule.weight.value_or(1)),
                            static_cast<double>(std::max(rule.guarantee, spent)),
                            static_cast<double>(hungry ? quotas_.limit(child) : contender.peak)};
    room -= appetite.floor - appetite.guarantee;
    anyone_hungry |= hungry;
    by_priority[rule.priority.value_or(0)].push_back(appetite);
  }

  Quotas::Extras extras = quotas_.extras(parent);
  extras.share_per_weight = 0;
  extras.share_priority = 0;
  for (const auto& [priority, appetites] : by_priority) {
    const double wanted = total_above_floors(appetites, limit);
    if (anyone_hungry && wanted > room) {
      extras.share_per_weight = water_level(appetites, room, limit);
      extras.share_priority = priority;
      break;
    }
    room -= wanted;
  }
  quotas_.set_extras(parent, extras);
}

}  // namespace allot::engine
