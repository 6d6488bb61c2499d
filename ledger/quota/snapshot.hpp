// The ledger state as it stood at one moment, written out as events a few at a time while it goes on
// changing. An account or a hold that is about to change before its turn has come is copied first.
#pragma once

#include "ledger/quota/ledger_state.hpp"

namespace allot::ledger {

class Snapshot {
 public:
  using Emit = absl::FunctionRef<void(const Event&)>;

  // The ledger state must outlive it, and have only one at a time.
  explicit Snapshot(const LedgerState& ledger_state);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() { ledger_state_.snapshot_ = nullptr; }

  // Looks at about `budget` accounts or holds. True once all is out: events that bring an empty ledger state
  // to that moment.
  bool write(std::size_t budget, Emit emit);

  void preserve_account(std::uint32_t quota);
  void preserve_hold(std::uint32_t slot);

 private:
  struct Quota {
    Account account;
    RefillSet refill;
    std::optional<ThresholdsSaved> thresholds;
  };

  void write_quota(std::uint32_t quota, Emit emit);
  void write_hold(std::uint32_t slot, Emit emit);

  const LedgerState& ledger_state_;
  std::vector<Event> opening_;
  std::deque<Event> closing_;
  std::vector<TenantPtr> tenants_;
  std::size_t next_tenant_ = 0;
  // Whether each has been written or copied.
  std::vector<bool> quota_is_safe_;
  std::vector<bool> hold_is_safe_;
  std::map<std::uint32_t, Quota> copied_quotas_;
  std::map<std::uint32_t, LiveHold> copied_holds_;
  std::uint32_t next_quota_ = 0;
  std::uint32_t next_slot_ = 0;
};

}  // namespace allot::ledger
