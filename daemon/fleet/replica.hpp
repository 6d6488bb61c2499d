// Keeps this host's tenants and the fleet's overrides as etcd has them. The ledger has a copy of all of it,
// so a host that is cut off goes on with what it last knew, and etcd is given back whatever it has lost.
//
// 1. A tenant's change is stored under its number, only if that is the next in etcd, and before any ledger
//    has it.
// 2. Applying a record again, or an older one, changes nothing. So the watch, a full read and an operator's
//    request may overtake one another.
// 3. A balance is stored only once its budget's pool has heard of all that this host had charged by then.
// 4. A tenant that has facts and no balance gets one with no sequence, so that no host takes it for new.
#pragma once

#include <condition_variable>
#include <list>

#include "daemon/etcd/watcher.hpp"
#include "daemon/fleet/balance_reports.hpp"
#include "daemon/fleet/keys.hpp"
#include "daemon/fleet/records.hpp"
#include "daemon/tenants/routes.hpp"

namespace allot::fleet {

class Replica final : public tenants::SharedStore {
 public:
  Replica(Cluster& cluster, const server::Domains& hosted_domains, std::function<void()> catch_up_plans);
  ~Replica() override;

  // The host has reached etcd again, which may have lost some of its history.
  void on_join(bool after_loss);
  [[nodiscard]] const server::HostedDomain& home_of(const std::string& tenant) const;

  void catch_up(std::span<const std::string> tenants) override;
  void catch_up_plans() override { catch_up_plans_(); }
  std::vector<bool> add(std::span<const ledger::TenantChanged> changes) override;
  void change_limits(std::span<const tenants::LimitChange> changes) override;
  tenants::Spent spent(const std::string& budget) override;
  bool claim(const std::string& id) override;

 private:
  using Balances = std::map<std::string, ledger::BalanceSet>;  // by tenant

  void on_balances(BalanceReports& reports, std::vector<ledger::BalanceSet> balances);
  void run();
  void read_all();
  void give_back_tenants(const server::HostedDomain& hosted,
                         const std::map<std::string, std::uint64_t>& stored);
  void give_back_limits(const server::HostedDomain& hosted,
                        const std::map<std::string, std::uint64_t>& stored);
  void store_balances(const Balances& balances);
  void apply(std::span<const KeyValue> items);
  // Each is a transaction of its own. Returns whether each one's conditions held.
  std::vector<bool> write(const std::vector<Transaction>& writes, bool for_operator);
  // The first item, or else none, of each.
  std::vector<KeyValue> read(const std::vector<std::string>& keys);
  [[nodiscard]] std::chrono::milliseconds timeout() const;
  void tell(const std::function<void()>& news);

  Cluster& cluster_;
  const Keys keys_;
  const server::Domains& hosted_domains_;
  const std::function<void()> catch_up_plans_;
  std::map<const server::HostedDomain*, std::shared_ptr<BalanceReports>> balance_reports_;
  std::list<Watcher> watchers_;  // its thread's own

  std::mutex mutex_;  // guards down to `stopping_`
  std::vector<KeyValue> heard_;
  Balances balances_;                 // reported, and to be stored
  std::set<std::string> with_usage_;  // by rule 4, which the ledger has no record of
  bool must_read_all_ = true;
  bool must_reconnect_ = false;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace allot::fleet
