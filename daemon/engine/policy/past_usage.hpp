// What each quota had spent by a moment in the past. It replays the ledger from the checkpoint before that
// moment, a bounded amount at a time, so the engine goes on serving.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

class PastUsage {
 public:
  PastUsage(const Context& context, std::int64_t wall_ms) : context_(context), wall_ms_(wall_ms) {}

  [[nodiscard]] std::int64_t wall_ms() const { return wall_ms_; }
  // Reads until the budget is spent, and returns whether the moment has been reached.
  bool advance(std::int64_t& budget_bytes);
  // Then: how much of the quota's `committed` is older. Frees are taken to have freed the oldest units. Zero
  // if the ledger no longer says.
  [[nodiscard]] std::uint64_t older_part(std::uint32_t quota) const;
  // It has no later cursor or spending, unless the ledger no longer reaches back to the moment.
  [[nodiscard]] const ledger::LedgerState& ledger_state() const { return ledger_state_; }

 private:
  void replay(const log::Frame& frame);
  [[nodiscard]] bool is_older(std::uint64_t steady_ms) const;

  const Context& context_;
  std::int64_t wall_ms_;
  std::optional<log::Reader> reader_;
  ledger::Unsealer unsealer_{context_.recorder.keys()};
  ledger::LedgerState ledger_state_;
  bool has_checkpoint_ = false;
  bool starts_late_ = false;  // the oldest checkpoint that is retained is newer than the moment
  bool done_ = false;
  bool failed_ = false;
};

}  // namespace allot::engine
