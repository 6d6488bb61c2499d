// The overrides of each quota. The newest is in force, and those that outlast it wait beneath it.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <vector>

#include "ledger/quota/events.hpp"

namespace allot::ledger {

// Its `limit` is never empty.
struct Override : LimitSet {
  std::uint64_t rate_units = 0;  // zero: the rate is the config's
  std::uint32_t rate_period_ms = 0;

  // Whether it still stands after `time_ms`, of which zero is for ever.
  [[nodiscard]] bool outlasts(std::uint64_t time_ms) const {
    return time_ms != 0 && (until_ms == 0 || until_ms > time_ms);
  }
};

class Overrides {
 public:
  using ByName = std::map<std::string, Override, std::less<>>;

  void apply(const LimitSet& event) { put({event}); }
  // Throws BadEvent.
  void apply(const RateSet& event);
  void checkpoint(absl::FunctionRef<void(const Event&)> emit) const;

  [[nodiscard]] const ByName& in_force() const { return in_force_; }
  // In the order in which they take effect.
  [[nodiscard]] std::vector<Override> of(std::string_view name) const;

 private:
  void put(const Override& change);

  ByName in_force_;
  std::map<std::string, std::vector<Override>, std::less<>> beneath_;
};

}  // namespace allot::ledger
