#include "ledger/quota/raised_thresholds.hpp"

#include <algorithm>

namespace allot::ledger {

Percents raise_thresholds(RaisedThresholds& raised, std::span<const std::uint8_t> percents, Spending now,
                          bool has_window) {
  if (!has_window && !raised.list.empty()) {
    const RaisedThreshold highest = raised.list.back();
    if (static_cast<unsigned __int128>(now.spent) * 200 <=
        static_cast<unsigned __int128>(highest.limit) * highest.percent)
      arm_unreached(raised, now);
  }
  // A higher limit that leaves spending past a threshold is no new crossing.
  for (RaisedThreshold& each : raised.list) {
    if (now.limit != raised.limit && now.reaches(each.percent)) each.limit = std::max(each.limit, now.limit);
  }
  Percents crossed;
  for (const std::uint8_t percent : percents) {
    const auto known = std::ranges::find(raised.list, percent, &RaisedThreshold::percent);
    if (!now.reaches(percent) || (known != raised.list.end() && known->limit >= now.limit)) continue;
    note_raised(raised, {percent, now.limit}, percents);
    crossed.push_back(percent);
  }
  raised.limit = raised.list.empty() ? 0 : now.limit;
  return crossed;
}

void arm_unreached(RaisedThresholds& raised, Spending now) {
  while (!raised.list.empty() && !now.reaches(raised.list.back().percent)) raised.list.pop_back();
  if (raised.list.empty()) raised.limit = 0;
}

void note_raised(RaisedThresholds& raised, RaisedThreshold threshold,
                 std::span<const std::uint8_t> percents) {
  RaisedThresholds::List& list = raised.list;
  if (const auto known = std::ranges::find(list, threshold.percent, &RaisedThreshold::percent);
      known != list.end()) {
    known->limit = std::max(known->limit, threshold.limit);
    return;
  }
  if (list.size() >= kMaxItems) {
    const auto is_unused = [&](const RaisedThreshold& each) {
      return std::ranges::count(percents, each.percent) == 0;
    };
    const auto unused = std::ranges::find_if(list, is_unused);
    list.erase(unused == list.end() ? list.begin() : unused);
  }
  list.insert(std::ranges::upper_bound(list, threshold.percent, {}, &RaisedThreshold::percent), threshold);
}

}  // namespace allot::ledger
