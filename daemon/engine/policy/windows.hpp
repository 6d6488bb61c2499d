// Turns windows. A commit carries its time, so it is booked in its own window even when the daemon was down
// at the boundary. Here a window's end only moves forward, so a clock that steps back reopens nothing.
#pragma once

#include "daemon/engine/policy/past_usage.hpp"
#include "daemon/engine/policy/thresholds.hpp"

namespace allot::engine {

class Windows {
 public:
  Windows(Context& context, Quotas& quotas, Thresholds& thresholds)
      : context_(context), quotas_(quotas), thresholds_(thresholds) {}

  // After a quota's rule has been resolved. Of its usage, a new kind of window keeps only what was spent
  // within it. If finding that takes much reading, the old window stands until `run` has done it.
  void adopt(std::uint32_t quota);

  // Before `adopt`: whether the ledger last knew the quota as a bare prefix.
  static bool is_newly_ruled(const ledger::Account& account) { return account.window_rule == 0; }

  // Whether any window may have ended by then.
  [[nodiscard]] bool any_ended_by(std::uint64_t time_ms) const {
    return context_.wall(time_ms) >= earliest_end_;
  }
  // Operations from after a boundary stay in their journals until those from before it have left every
  // journal.
  [[nodiscard]] bool holds_back(std::uint64_t time_ms) const { return !turning_ && any_ended_by(time_ms); }
  // The drain has reached the boundary, or the present, in every journal. It began at `time_ms`.
  void on_drained(std::uint64_t time_ms) { turning_ |= any_ended_by(time_ms); }
  void before_commit(const shm::Item& item, std::uint64_t time_ms);
  void turn_if_ended(std::uint32_t quota, std::uint64_t time_ms);
  // Takes usage out of the present window, and keeps it as spent.
  void lapse(std::uint32_t quota, std::uint64_t amount);

  // Whether a fleet's budget has a new window, which has yet to drop the refunds from before it.
  [[nodiscard]] bool awaits_refund_lapse(const std::string& budget, const config::Rule* rule) const;

  // Turns or changes a bounded number, and returns whether more are due.
  bool run();

 private:
  static constexpr std::int64_t kNever = INT64_MAX;
  // How much of the ledger is replayed at once when a config comes, and then in each round.
  static constexpr std::int64_t kBytesAtOnce = 4 << 20;
  static constexpr std::int64_t kBytesPerRound = 128 << 10;
  static constexpr std::uint32_t kQuotasPerRound = 4096;

  struct Change {
    std::int64_t start_wall_ms;
    std::uint32_t quota;
    std::uint32_t rule;
    auto operator<=>(const Change&) const = default;
  };

  // Returns false, having done nothing, if there is more of the ledger to read first.
  bool try_change(const Change& change);
  std::optional<std::uint64_t> usage_before(std::uint32_t quota, std::int64_t wall_ms);
  bool has_read_up_to(std::int64_t wall_ms);
  bool run_changes();
  bool run_turns();
  void watch(std::int64_t end_wall_ms);

  Context& context_;
  Quotas& quotas_;
  Thresholds& thresholds_;
  std::set<Change> changes_;
  std::optional<PastUsage> past_;
  std::int64_t budget_bytes_ = kBytesAtOnce;
  std::int64_t earliest_end_ = kNever;
  std::int64_t earliest_swept_ = kNever;
  std::uint32_t next_ = 0;
  bool turning_ = false;
};

}  // namespace allot::engine
