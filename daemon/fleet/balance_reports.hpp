// Holds a tenant's balance back from etcd until the pool of its budget has answered a later report. A balance
// stops withholding a lump sum once that is charged, so a host that had it sooner could borrow the same
// credit.
//
// Nothing here blocks or gives up. A tenant has one wait at a time, however many balances it gets meanwhile.
#pragma once

#include <set>

#include "daemon/runtime/core.hpp"

namespace allot::fleet {

// For the tenants of one core. Its engine's tasks share it, and may outlast whoever made it.
class BalanceReports : public std::enable_shared_from_this<BalanceReports> {
 public:
  // It is called on the engine's thread, with each balance that may now be stored.
  using OnReported = std::function<void(const ledger::BalanceSet&)>;

  BalanceReports(core::Core& core, OnReported on_reported)
      : core_(core), on_reported_(std::move(on_reported)) {}

  // Any thread may call these three.
  void start();
  // For balances that the ledger already has.
  void add(const std::vector<ledger::BalanceSet>& balances);
  // Once this returns, nothing is called back.
  void stop();

 private:
  void report_soon(std::vector<std::string> tenants);
  void report(engine::Engine& engine, const std::vector<std::string>& tenants);
  void on_answer(const ledger::BalanceSet& balance);

  core::Core& core_;
  std::mutex mutex_;  // guards the rest
  OnReported on_reported_;
  std::set<std::string> waiting_;
};

}  // namespace allot::fleet
