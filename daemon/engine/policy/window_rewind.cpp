#include "daemon/engine/policy/window_rewind.hpp"

#include <spdlog/spdlog.h>

namespace allot::engine {
namespace {

// A machine that boots with its clock years behind soon has it set, which would end a rewound window early.
constexpr std::int64_t kYearsBehindMs = 2 * 366 * std::int64_t{86'400'000};
constexpr std::uint64_t kClockIsSetWithinMs = 300'000;

}  // namespace

bool WindowRewind::run() {
  constexpr std::uint32_t kLooksPerRound = 4096;
  if (context_.now.ms < due_ms_) return false;
  if (!started_ms_) started_ms_ = context_.now.ms;
  const std::size_t count = context_.ledger_state.accounts().size();
  for (const std::size_t end = std::min<std::size_t>(next_ + kLooksPerRound, count); next_ < end; ++next_)
    rewind(next_);
  if (next_ < count) return true;
  if (rewound_ != 0) {
    spdlog::warn(
        "the clock has gone back, so {} windows that began in the future now end at the next boundary",
        std::exchange(rewound_, 0));
  }
  next_ = 0;
  due_ms_ = std::exchange(deferred_, false) ? *started_ms_ + kClockIsSetWithinMs : UINT64_MAX;
  return false;
}

void WindowRewind::rewind(std::uint32_t quota) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  if (!account.is_open() || account.window_end_wall_ms == 0) return;
  const config::Rule* rule = quotas_.rule(quota);
  const std::int64_t now_wall_ms = context_.wall(context_.now.ms);
  if (rule == nullptr || !rule->window ||
      !rule->window->is_out_of_reach(account.window_end_wall_ms, now_wall_ms))
    return;
  if (account.window_end_wall_ms - now_wall_ms > kYearsBehindMs &&
      context_.now.ms < *started_ms_ + kClockIsSetWithinMs) {
    deferred_ = true;
    return;
  }
  context_.recorder.record(
      ledger::WindowSet{quota, rule->window->end_after(now_wall_ms), account.window_rule, false});
  windows_.adopt(quota);
  quotas_.publish(quota);
  context_.recorder.end_frame_if_large();
  ++rewound_;
}

}  // namespace allot::engine
