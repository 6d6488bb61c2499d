// A walk over every quota of an engine. It sums up each template, and chooses the quotas to watch.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/monitor/sampling/watchlist.hpp"

namespace allot::monitor {

struct TemplateSummary {
  std::uint64_t quotas = 0;
  std::uint64_t full = 0;
  double used = 0;
  double fullest = 0;
  std::uint64_t refusals = 0;  // only grows: evicted quotas stay in it
};

class Statistics {
 public:
  // What a walk may cost: the next is due after this long for each live quota.
  static constexpr std::chrono::microseconds kOnRequest{10};
  static constexpr std::chrono::microseconds kUnasked{100};

  // Goes on with a walk, or begins one if it is due. Blocks, and throws EngineSilent.
  void advance(core::Core& core, std::chrono::microseconds rest_per_quota, unsigned most_slices);
  [[nodiscard]] bool under_way() const { return under_way_.has_value(); }

  // As of the last whole walk.
  [[nodiscard]] const std::vector<QuotaId>& watched() const { return watchlist_.ids(); }
  [[nodiscard]] const std::map<std::string, TemplateSummary>& templates() const { return walk_.templates; }
  [[nodiscard]] std::uint32_t quotas() const { return walk_.quotas; }

 private:
  struct Walk {
    std::optional<std::uint32_t> next = 0;
    std::uint32_t quotas = 0;
    std::map<std::string, TemplateSummary> templates;
    absl::flat_hash_map<std::uint64_t, std::uint64_t> refusals;  // of the quotas that have any
  };

  [[nodiscard]] Walk begin_walk(const config::Config& config) const;
  void count(const Slice& slice, Walk& walk);

  Watchlist watchlist_;
  Walk walk_;
  std::optional<Walk> under_way_;
  std::chrono::steady_clock::time_point taken_at_;
};

}  // namespace allot::monitor
