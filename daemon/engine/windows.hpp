// Turns windows. A commit carries its time, so it is booked in its own window even when the daemon was down
// at the boundary. Here a window's end only moves forward, so a clock that steps back reopens nothing.
#pragma once

#include "daemon/engine/quotas.hpp"

namespace allot::engine {

class Windows {
 public:
  Windows(Context& context, Quotas& quotas) : context_(context), quotas_(quotas) {}

  // After a quota's rule has been resolved. Usage stays when the kind of window changes.
  void adopt(std::uint32_t quota);

  // Before `adopt`: whether the ledger last knew the quota as a bare prefix.
  static bool is_newly_ruled(const ledger::Account& account) { return account.window_rule == 0; }

  // Whether any window may have ended by then.
  [[nodiscard]] bool any_ended_by(std::uint64_t time_ms) const {
    return context_.wall(time_ms) >= earliest_end_;
  }
  // Operations from after a boundary stay in their lanes until those from before it have left every lane.
  [[nodiscard]] bool holds_back(std::uint64_t time_ms) const { return !turning_ && any_ended_by(time_ms); }
  // The drain has reached the boundary, or the present, in every lane. It began at `time_ms`.
  void on_drained(std::uint64_t time_ms) { turning_ |= any_ended_by(time_ms); }
  void before_commit(const shm::Item& item, std::uint64_t time_ms);
  void turn_if_ended(std::uint32_t quota, std::uint64_t time_ms);

  // Turns a bounded number, and returns whether more are due.
  bool run();

 private:
  static constexpr std::int64_t kNever = INT64_MAX;

  void watch(std::int64_t end_wall_ms);

  Context& context_;
  Quotas& quotas_;
  std::int64_t earliest_end_ = kNever;
  std::int64_t earliest_swept_ = kNever;
  std::uint32_t next_ = 0;
  bool turning_ = false;
};

}  // namespace allot::engine
