// Refusals by minute, quota and reason. The oldest go first, by age or for room.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/functional/function_ref.h>

#include <tuple>
#include <vector>

#include "ledger/quota/events.hpp"

namespace allot::ledger {

std::string_view to_string(RefusalReason reason);

class RefusalCounts {
 public:
  static constexpr std::int64_t kKeptMinutes = std::int64_t{7} * 24 * 60;
  static constexpr std::size_t kMaxCounts = 250'000;

  void apply(const RefusalsCounted& event);
  void checkpoint(absl::FunctionRef<void(const Event&)> emit) const;

  // Oldest first.
  [[nodiscard]] std::vector<RefusalsCounted> of(const std::string& name, std::int64_t since_minute) const;
  [[nodiscard]] std::size_t size() const { return counts_.size(); }

 private:
  absl::btree_map<std::tuple<std::int64_t, std::string, RefusalReason>, std::uint64_t> counts_;
};

}  // namespace allot::ledger
