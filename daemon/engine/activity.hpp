// Grants and refusals for each quota since the daemon started, and refusals by reason and minute in the
// ledger. They are for people to watch, and nothing depends on them.
#pragma once

#include <absl/container/btree_map.h>

#include "daemon/engine/context.hpp"

namespace allot::engine {

class Activity {
 public:
  // Only so many records are counted one by one, which keeps a million small; a grant on any other still
  // counts at the levels above it.
  static constexpr std::uint32_t kCountedQuotas = 65'536;

  explicit Activity(Context& context);

  // Grants at or under the quota, and refusals by it.
  [[nodiscard]] Tally::Counts of(std::uint32_t quota) const {
    return quota < counts_.size() ? counts_[quota] : Tally::Counts{};
  }
  void on_open(std::uint32_t quota);
  void on_grants(std::uint32_t quota, std::uint64_t count);
  void on_refusals(std::uint32_t lane, shm::Refusals refusals);
  // `quota` is the level that refused. A client wrote it, so it may be anything.
  void on_refusals(std::uint32_t quota, shm::Verdict reason, std::uint64_t count);
  // Puts the counts in the ledger once they are due, or `at_once`.
  void record_refusals(bool at_once);

 private:
  // A minute, a record, its serial and a reason.
  using RefusalKey = std::tuple<std::int64_t, std::uint32_t, std::uint32_t, ledger::RefusalReason>;

  Tally::Counts* counts_for(std::uint32_t quota);

  Context& context_;
  std::vector<Tally::Counts>& counts_;
  std::vector<shm::Refusals> seen_;
  absl::btree_map<RefusalKey, ledger::RefusalsCounted> unrecorded_;
  std::uint64_t recorded_ms_ = 0;
};

}  // namespace allot::engine
