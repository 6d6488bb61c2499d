// What `allot top` knows at one moment. Its cost has a bound, however many quotas and holds there are.
#pragma once

#include "cli/common/context.hpp"

#include <map>

namespace allot::cli {

struct TopQuota {
  std::string name;
  std::string kind;
  std::uint64_t limit, committed, reserved, waiters, grants, refusals;
  std::optional<double> grant_rate, refusal_rate;  // a second, since the sample before

  [[nodiscard]] double fullness() const {
    return limit == 0 ? 1 : static_cast<double>(committed + reserved) / static_cast<double>(limit);
  }
};

struct TopHolder {
  std::optional<std::uint32_t> pid;
  std::string command;  // empty if there is no such process here
  std::uint64_t holds = 0;
  std::int64_t since_ms = INT64_MAX;
  std::map<std::string, std::uint64_t> units;
};

struct TopSample {
  std::chrono::steady_clock::time_point taken_at;
  std::int64_t wall_ms = 0;
  Json status;  // the daemon's, which may not be `ok`; or why it gave none
  std::optional<double> grant_rate, refusal_rate;
  std::map<std::string, TopQuota> quotas;
  std::vector<TopHolder> holders;           // those with the most holds first
  std::map<std::string, int> money_places;  // of the budgets among those
  bool all_quotas = true;
  bool all_holds = true;

  [[nodiscard]] bool has_figures() const { return status.contains("position"); }
  [[nodiscard]] Json json() const;
};

// Never throws for a daemon that is away: `status` then says so.
TopSample take_top_sample(const CommandContext& context, const std::string& prefix, const TopSample& before);

}  // namespace allot::cli
