// Grants and refusals for each quota since the daemon started, for people to watch. Nothing depends on them.
#pragma once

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

 private:
  Tally::Counts* counts_for(std::uint32_t quota);

  Context& context_;
  std::vector<Tally::Counts>& counts_;
  std::vector<shm::Refusals> seen_;
};

}  // namespace allot::engine
