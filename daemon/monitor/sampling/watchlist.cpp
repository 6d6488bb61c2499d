#include "daemon/monitor/sampling/watchlist.hpp"

#include <ranges>

namespace allot::monitor {
namespace {

constexpr double kNamedUrgency = 10;
constexpr double kLeadToDisplace = 0.1;
constexpr std::size_t kPlacesPerSwap = 10;  // in a minute

}  // namespace

double Watchlist::urgency(const Slice::Entry& quota, bool has_just_refused) {
  const double pressure = (has_just_refused ? 1 : 0) + std::min(quota.fullness(), 1.0);
  return quota.pattern == Slice::kNamed ? kNamedUrgency * (1 + UINT8_MAX - quota.depth) + pressure : pressure;
}

void Watchlist::begin(std::size_t places) {
  places_ = places;
  incumbents_.clear();
  challengers_ = {};
}

void Watchlist::offer(QuotaId id, double urgency) {
  if (std::ranges::binary_search(ids_, id)) {
    incumbents_.emplace_back(urgency, id);
  } else if (challengers_.size() < places_) {
    challengers_.emplace(urgency, id);
  } else if (places_ != 0 && urgency > challengers_.top().first) {
    challengers_.pop();
    challengers_.emplace(urgency, id);
  }
}

void Watchlist::settle(std::chrono::steady_clock::time_point now) {
  if (now >= more_swaps_at_) {
    swaps_left_ = (places_ + kPlacesPerSwap - 1) / kPlacesPerSwap;
    more_swaps_at_ = now + std::chrono::minutes(1);
  }
  std::vector<Claim> waiting;  // the weakest first
  for (; !challengers_.empty(); challengers_.pop()) waiting.push_back(challengers_.top());
  std::ranges::sort(incumbents_, std::greater());
  incumbents_.resize(std::min(incumbents_.size(), places_));

  ids_.clear();
  for (const auto& [urgency, id] : waiting | std::views::reverse) {
    if (ids_.size() + incumbents_.size() == places_) {
      if (incumbents_.empty() || urgency < incumbents_.back().first + kLeadToDisplace) break;
      const bool rationed = urgency < kNamedUrgency || incumbents_.back().first >= kNamedUrgency;
      if (rationed && swaps_left_ == 0) break;
      swaps_left_ -= rationed ? 1 : 0;
      incumbents_.pop_back();
    }
    ids_.push_back(id);
  }
  for (const auto& [urgency, id] : incumbents_) ids_.push_back(id);
  std::ranges::sort(ids_);
}

}  // namespace allot::monitor
