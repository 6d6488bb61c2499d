#include "ledger/quota/refusal_counts.hpp"

#include <array>

namespace allot::ledger {

std::string_view to_string(RefusalReason reason) {
  constexpr std::array kNames{"other", "over_limit", "never_fits", "queued",    "guaranteed", "over_share",
                              "busy",  "cut_off",    "elsewhere",  "suspended", "table_full"};
  const auto index = static_cast<std::size_t>(reason);
  return kNames[index < kNames.size() ? index : 0];
}

void RefusalCounts::apply(const RefusalsCounted& event) {
  constexpr std::int64_t kLastMinute = INT64_MAX / 60'000;
  if (event.minute < -kLastMinute || event.minute > kLastMinute) throw BadEvent("a minute is out of range");
  counts_[{event.minute, event.name, event.reason}] += event.count;
  while (counts_.size() > kMaxCounts || std::get<0>(counts_.begin()->first) <= event.minute - kKeptMinutes)
    counts_.erase(counts_.begin());
}

void RefusalCounts::checkpoint(absl::FunctionRef<void(const Event&)> emit) const {
  for (const auto& [key, count] : counts_)
    emit(RefusalsCounted{std::get<1>(key), std::get<0>(key), std::get<2>(key), count});
}

// One search for each minute that has any count, however many quotas it has.
std::vector<RefusalsCounted> RefusalCounts::of(const std::string& name, std::int64_t since_minute) const {
  std::vector<RefusalsCounted> found;
  const auto first_in = [&](std::int64_t minute) {
    return counts_.lower_bound({minute, name, RefusalReason{}});
  };
  for (auto next = first_in(since_minute); next != counts_.end();) {
    const auto& [minute, quota, reason] = next->first;
    if (quota == name) {
      found.push_back({name, minute, reason, next->second});
      ++next;
    } else {
      next = first_in(quota < name ? minute : minute + 1);
    }
  }
  return found;
}

}  // namespace allot::ledger
