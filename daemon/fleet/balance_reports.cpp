#include "daemon/fleet/balance_reports.hpp"

#include "billing/pricing/catalog.hpp"

namespace allot::fleet {

// An engine that is replaced takes its unanswered reports with it.
void BalanceReports::start() {
  core_.post([self = shared_from_this()](engine::Engine&) {
    self->core_.on_each_engine([self](engine::Engine& engine) {
      std::unique_lock lock(self->mutex_);
      const std::vector<std::string> tenants(self->waiting_.begin(), self->waiting_.end());
      lock.unlock();
      if (!tenants.empty()) self->report(engine, tenants);
    });
  });
}

void BalanceReports::add(const std::vector<ledger::BalanceSet>& balances) {
  std::vector<std::string> tenants;
  std::unique_lock lock(mutex_);
  for (const ledger::BalanceSet& balance : balances) {
    if (waiting_.insert(balance.tenant).second) tenants.push_back(balance.tenant);
  }
  lock.unlock();
  if (!tenants.empty()) report_soon(std::move(tenants));
}

void BalanceReports::stop() {
  const std::scoped_lock lock(mutex_);
  on_reported_ = nullptr;
}

void BalanceReports::report_soon(std::vector<std::string> tenants) {
  core_.post([self = shared_from_this(), tenants = std::move(tenants)](engine::Engine& engine) {
    self->report(engine, tenants);
  });
}

// After a sync, or a power loss could take the charge out of the pool again and leave the balance.
void BalanceReports::report(engine::Engine& engine, const std::vector<std::string>& tenants) {
  std::vector<ledger::BalanceSet> balances;
  balances.reserve(tenants.size());
  for (const std::string& tenant : tenants) balances.push_back(core_.tenants().find(tenant)->balance);
  engine.context.recorder.after_sync([self = shared_from_this(), &engine, balances = std::move(balances)] {
    const std::shared_ptr<const billing::Catalog> catalog = engine.context.config->metering.catalog;
    for (const ledger::BalanceSet& balance : balances) {
      if (!catalog || catalog->budget.empty()) {
        self->on_answer(balance);
        continue;
      }
      engine.allowances.after_report(billing::quota_for(catalog->budget, balance.tenant),
                                     [self, balance] { self->on_answer(balance); });
    }
  });
}

// The ledger's balances change only on this thread, so none can come between the look and the wait's end.
void BalanceReports::on_answer(const ledger::BalanceSet& balance) {
  const bool has_newer = core_.tenants().find(balance.tenant)->balance.sequence > balance.sequence;
  if (has_newer) report_soon({balance.tenant});
  const std::scoped_lock lock(mutex_);
  if (!has_newer) waiting_.erase(balance.tenant);
  if (on_reported_) on_reported_(balance);
}

}  // namespace allot::fleet
