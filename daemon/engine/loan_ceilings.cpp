// The half of Loans that writes the segment and the ledger.
#include <spdlog/spdlog.h>

#include "daemon/engine/loans.hpp"
#include "shm/signals.hpp"

namespace allot::engine {

Loans::Loan* Loans::find(std::uint32_t quota) {
  const auto found = loans_.find(quota);
  if (found == loans_.end() || context_.books.loan(quota) == nullptr || !lends(quota)) return nullptr;
  return found->second.serial == context_.books.account(quota).serial ? &found->second : nullptr;
}

std::uint64_t Loans::earlier(std::uint32_t quota) const { return context_.books.loan(quota)->earlier; }

std::uint64_t Loans::floor(std::uint32_t quota) const {
  return earlier(quota) + context_.books.account(quota).ceiling;
}

std::uint64_t Loans::used(std::uint32_t quota) const {
  const ledger::Account& account = context_.books.account(quota);
  const shm::Standing counted = counters_.read_all(quota);
  const std::uint64_t committed =
      quotas_.counter_lags(quota) ? account.committed : std::max(account.committed, counted.committed);
  return earlier(quota) + committed + counted.reserved;
}

Loans::Loan& Loans::open(std::uint32_t quota) {
  if (find(quota) == nullptr) {
    if (context_.books.loan(quota) == nullptr) {
      context_.recorder.record(ledger::LoanSet{quota, ledger::Hash{context_.host.random() | 1}});
      publish_recovered(quota);
    }
    due_.erase({loans_[quota].due_ms, quota});
    loans_[quota] = {.serial = context_.books.account(quota).serial,
                     .target = quotas_.extras(quota).ceiling,
                     .demand_ms = context_.now.ms};
  }
  Loan& loan = loans_[quota];
  if (std::exchange(loan.enforced, !quotas_.rule(quota)->shadow) || !loan.enforced) return loan;
  // What was granted before there was a ceiling is owed to the lender too.
  quotas_.publish(quota);
  quotas_.fence_path(quota);
  const ledger::Account& account = context_.books.account(quota);
  const shm::Standing counted = counters_.read_all(quota);
  const std::uint64_t granted = std::max(account.committed, counted.committed) + counted.reserved;
  record(quota, loan, ledger::CeilingSet{quota, std::max(account.ceiling, granted)});
  return loan;
}

void Loans::publish_recovered(std::uint32_t quota) {
  const ledger::LoanSet* loan = context_.books.loan(quota);
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = loan == nullptr ? 0 : std::min(floor(quota), loan->allowance);
  extras.pool_limit = quotas_.limit(quota);
  extras.reach = loan == nullptr
                     ? extras.pool_limit
                     : std::max(extras.ceiling, std::max(loan->earlier, loan->forgiven) + extras.pool_limit);
  extras.sure_until_ms = 0;
  quotas_.set_extras(quota, extras);
}

void Loans::close(std::uint32_t quota) {
  if (context_.books.loan(quota) == nullptr) return;
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = extras.reach = extras.pool_limit = extras.sure_until_ms = 0;
  extras.cut_off = false;
  quotas_.set_extras(quota, extras);
  context_.recorder.record(ledger::LoanSet{quota});
  due_.erase({loans_[quota].due_ms, quota});
  loans_.erase(quota);
}

void Loans::record(std::uint32_t quota, Loan& loan, const ledger::Event& event) {
  context_.recorder.record(event);
  ++loan.unsynced;
  context_.recorder.after_sync([this, quota] {
    Loan* const synced = find(quota);
    if (synced != nullptr && synced->unsynced != 0 && --synced->unsynced == 0) attend(quota, *synced);
  });
}

void Loans::move_ceiling(std::uint32_t quota, Loan& loan) {
  if (loan.target > floor(quota))
    record(quota, loan, ledger::CeilingSet{quota, loan.target - earlier(quota)});
  Quotas::Extras extras = quotas_.extras(quota);
  if (loan.target < extras.ceiling || loan.unsynced == 0 || !shm::in_place(shm::Safeguard::durable_ceiling)) {
    const bool rises = loan.target > std::exchange(extras.ceiling, loan.target);
    quotas_.set_extras(quota, extras);
    if (rises) shm::announce_progress(*context_.segment.header);
  }
  // Read after the fence, so that it has whatever was granted under the old ceiling. A counter that has yet
  // to follow the books may lack a charge.
  if (quotas_.counter_lags(quota)) return;
  const std::uint64_t lowest = std::max(loan.target, used(quota));
  if (lowest < floor(quota) || (!loan.enforced && lowest > floor(quota)))
    record(quota, loan, ledger::CeilingSet{quota, lowest - earlier(quota)});
}

void Loans::take_grant(std::uint32_t quota, Loan& loan, const lending::Grant& grant) {
  ledger::LoanSet account = *context_.books.loan(quota);
  if (grant.allowance != account.allowance || grant.forgiven != account.forgiven) {
    account.sequence += grant.allowance != account.allowance ? 1 : 0;
    account.allowance = grant.allowance;
    account.forgiven = grant.forgiven;
    context_.recorder.record(account);
  }
  if (quotas_.extras(quota).cut_off)
    spdlog::info("{}: its lender answers again", context_.books.account(quota).name);
  loan.silent_since_ms.reset();
  loan.terms = grant.terms;
  loan.target = std::min(grant.allowance, grant.keep);
  loan.granted_room = less(loan.target, loan.told_used);
  // Beyond `reach` clients are refused, and ask again by themselves once that is old.
  loan.left_waiting = loan.need > loan.target;
  if (loan.need <= loan.target || loan.need > grant.reach) loan.need = 0;

  Quotas::Extras extras = quotas_.extras(quota);
  extras.reach = std::max(grant.reach, loan.target);
  extras.pool_limit = grant.terms.limit;
  extras.sure_until_ms = context_.now.ms + grant.sure_ms;
  extras.cut_off = false;
  quotas_.set_extras(quota, extras);
}

void Loans::take_silence(std::uint32_t quota, Loan& loan) {
  // Long enough for a lender to start, or for one lost request to be tried again.
  constexpr std::uint64_t kCutOffAfterMs = 200;
  loan.silent_since_ms = loan.silent_since_ms.value_or(loan.asked_ms);
  loan.urgent = true;
  if (context_.now.ms < *loan.silent_since_ms + kCutOffAfterMs) return;
  loan.target = std::max(loan.target, context_.books.loan(quota)->allowance + quotas_.rule(quota)->borrow);
  Quotas::Extras extras = quotas_.extras(quota);
  if (!extras.cut_off) {
    spdlog::warn("{}: its lender does not answer; {} units are left to spend",
                 context_.books.account(quota).name, less(loan.target, used(quota)));
  }
  move_ceiling(quota, loan);
  // Not before what it may borrow is on disk, or a reserve would be refused that is about to fit.
  context_.recorder.after_sync([this, quota] {
    const Loan* const silent = find(quota);
    if (silent == nullptr || !silent->silent_since_ms) return;
    Quotas::Extras shown = quotas_.extras(quota);
    shown.reach = std::max(shown.reach, silent->target);
    shown.sure_until_ms = 0;
    shown.cut_off = true;
    quotas_.set_extras(quota, shown);
  });
}

bool Loans::admit_commit(const shm::Item& item, std::uint64_t used) {
  const bool overruns =
      used > item.amount && quotas_.rule(item.quota) != nullptr && quotas_.charges_overrun(item.quota);
  bool fits = true;
  for_each_level(context_.books, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
    if (kind != shm::Kind::capacity || !lends(quota) || quotas_.rule(quota)->shadow) return;
    const ledger::Account& account = context_.books.account(quota);
    fits &= account.committed + (overruns ? item.amount : used) <= account.ceiling;
  });
  if (!fits || !overruns) return fits;
  for_each_level(context_.books, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
    if (kind == shm::Kind::capacity) on_charge(quota, used - item.amount);
  });
  return true;
}

void Loans::on_charge(std::uint32_t quota, std::uint64_t amount) {
  if (context_.books.loan(quota) != nullptr)
    context_.recorder.record(ledger::CeilingSet{quota, context_.books.account(quota).ceiling + amount});
}

}  // namespace allot::engine
