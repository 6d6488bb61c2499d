// Chooses the few quotas that get series of their own. Each change of places leaves dead series in
// Prometheus, so a quota keeps its place until a much more pressing one wants it, and changes are rationed.
#pragma once

#include <queue>

#include "daemon/monitor/sampling/reading.hpp"

namespace allot::monitor {

class Watchlist {
 public:
  // Quotas that the config names come first, from the top of the tree; then those that refuse; then the
  // fullest.
  static double urgency(const Slice::Entry& quota, bool has_just_refused);

  // A choice is `begin`, an `offer` of each live quota, and `settle`.
  void begin(std::size_t places);
  void offer(QuotaId id, double urgency);
  void settle(std::chrono::steady_clock::time_point now);

  [[nodiscard]] const std::vector<QuotaId>& ids() const { return ids_; }

 private:
  using Claim = std::pair<double, QuotaId>;

  std::size_t places_ = 0;
  std::vector<QuotaId> ids_;  // sorted
  std::vector<Claim> incumbents_;
  std::priority_queue<Claim, std::vector<Claim>, std::greater<>> challengers_;  // the best `places_` of them
  std::size_t swaps_left_ = 0;
  std::chrono::steady_clock::time_point more_swaps_at_;
};

}  // namespace allot::monitor
