// Grants and refusals for each quota since the daemon started, and refusals by reason and minute in the
// ledger. They are for people to watch, and nothing depends on them.
#pragma once

#include <absl/container/btree_map.h>

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

class Activity {
 public:
  explicit Activity(Context& context);

  // Grants at or under the quota, and refusals by it.
  [[nodiscard]] Tally::Counts of(std::uint32_t quota) const {
    return {context_.ledger_state.account(quota).grants, quota < refusals_.size() ? refusals_[quota] : 0};
  }
  void on_open(std::uint32_t quota);
  void on_refusals(std::uint32_t journal, shm::Refusals refusals);
  // `quota` is the level that refused. A client wrote it, so it may be anything.
  void on_refusals(std::uint32_t quota, shm::ResultCode reason, std::uint64_t count);
  // Puts the counts in the ledger once they are due, or `at_once`.
  void record_refusals(bool at_once);
  // Hands over the quotas that have refused for want of room, if any webhook could tell of that.
  std::vector<std::uint32_t> take_over_limit() { return std::exchange(over_limit_, {}); }

 private:
  std::vector<std::uint32_t> over_limit_;
  // A minute, a record, its serial and a reason.
  using RefusalKey = std::tuple<std::int64_t, std::uint32_t, std::uint32_t, ledger::RefusalReason>;

  Context& context_;
  std::vector<std::uint64_t>& refusals_;
  std::vector<shm::Refusals> seen_;
  absl::btree_map<RefusalKey, ledger::RefusalsCounted> unrecorded_;
  std::uint64_t recorded_ms_ = 0;
};

}  // namespace allot::engine
