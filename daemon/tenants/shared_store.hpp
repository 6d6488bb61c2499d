// Where a fleet keeps what all of its hosts must agree on. Each call blocks, and throws if that cannot be
// reached. Any thread may call it.
#pragma once

#include <span>

#include "daemon/tenants/limit_change.hpp"
#include "ledger/quota/events.hpp"

namespace allot::tenants {

struct Spent {
  std::uint64_t ever = 0;
  std::uint64_t in_window = 0;
};

class SharedStore {
 public:
  virtual ~SharedStore() = default;

  // Afterwards this host has every change that any host had made to them.
  virtual void catch_up(std::span<const std::string> tenants) = 0;
  // The same for the plans.
  virtual void catch_up_plans() = 0;
  // Stores each, and applies it here, unless its number is not the fleet's next. Returns which were.
  virtual std::vector<bool> add(std::span<const ledger::TenantChanged> changes) = 0;
  virtual void change_limits(std::span<const LimitChange> changes) = 0;
  // By all hosts, as far as they have reported; zero on a host that is cut off.
  virtual Spent spent(const std::string& budget) = 0;
  // True on one host only, each time that it asks.
  virtual bool claim(const std::string& id) = 0;
};

}  // namespace allot::tenants
