// The part of Loans that writes the segment and the ledger.
#include <spdlog/spdlog.h>

#include "daemon/engine/allowance/loans.hpp"
#include "daemon/engine/policy/thresholds.hpp"
#include "shm/ops/signals.hpp"

namespace allot::engine {

Loans::Loan* Loans::find(std::uint32_t quota) {
  const auto found = loans_.find(quota);
  if (found == loans_.end() || context_.ledger_state.loan(quota) == nullptr || !lends(quota)) return nullptr;
  return found->second.serial == context_.ledger_state.account(quota).serial ? &found->second : nullptr;
}

std::uint64_t Loans::earlier(std::uint32_t quota) const { return context_.ledger_state.loan(quota)->earlier; }

std::uint64_t Loans::floor(std::uint32_t quota) const {
  return earlier(quota) + context_.ledger_state.account(quota).ceiling;
}

std::uint64_t Loans::used(std::uint32_t quota) const {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const shm::LevelUsage counted = counters_.read_all(quota);
  const std::uint64_t committed =
      quotas_.counter_lags(quota) ? account.committed : std::max(account.committed, counted.committed);
  return earlier(quota) + committed + counted.reserved;
}

std::uint64_t Loans::lowest_floor(std::uint32_t quota, const Loan& loan) const {
  if (quotas_.rule(quota)->shadow) return std::max(loan.target, used(quota));
  if (!loan.counted) return floor(quota);
  // The target is fenced, so the counter has whatever was granted under a higher one. The ledger state may
  // still have a hold that has ended, and that a power loss would bring back.
  const std::uint64_t granted = std::max(counters_.read_all(quota).used() + loan.uncounted,
                                         context_.ledger_state.account(quota).used());
  return std::min(floor(quota), std::max(loan.target, earlier(quota) + granted));
}

Recorder::Callback Loans::while_open(std::uint32_t quota, const Loan& loan,
                                     std::function<void(Loan&)> callback) {
  return [this, quota, number = loan.number, callback = std::move(callback)] {
    if (Loan* const found = find(quota); found != nullptr && found->number == number) callback(*found);
  };
}

Loans::Loan& Loans::open(std::uint32_t quota) {
  if (Loan* const known = find(quota)) return *known;
  if (context_.ledger_state.loan(quota) == nullptr) {
    context_.recorder.record(ledger::LoanSet{quota, ledger::Hash{context_.host.random() | 1}});
    publish_recovered(quota);
  }
  const ledger::Account& account = context_.ledger_state.account(quota);
  const std::uint64_t target = std::min(floor(quota), context_.ledger_state.loan(quota)->allowance);
  Loan& loan = loans_[quota];
  due_.erase({loan.due_ms, quota});
  loan = {.number = ++opened_,
          .serial = account.serial,
          .target = target,
          .recorded = target,
          .durable = target,
          .counted = !shm::in_place(shm::Safeguard::loan_recount),
          .demand_ms = context_.now.ms};
  // What was granted before there was a ceiling, or outlasted a lost segment, is owed to the lender too.
  record(quota, loan, ledger::CeilingSet{quota, std::max(account.ceiling, account.used())});
  // The last daemon may have booked a charge, and died before the counter had it.
  quotas_.after_recount(quota, while_open(quota, loan, [this, quota](Loan& opened) {
                          opened.counted = true;
                          attend(quota, opened);
                        }));
  return loan;
}

void Loans::publish_recovered(std::uint32_t quota) {
  const ledger::LoanSet* loan = context_.ledger_state.loan(quota);
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = 0;
  extras.pool_limit = quotas_.limit(quota);
  extras.pool_rate = {};
  extras.reach = loan == nullptr
                     ? extras.pool_limit
                     : std::max(loan->allowance, std::max(loan->earlier, loan->forgiven) + extras.pool_limit);
  extras.sure_until_ms = 0;
  quotas_.set_extras(quota, extras);
}

void Loans::close(std::uint32_t quota) {
  const ledger::LoanSet* account = context_.ledger_state.loan(quota);
  if (account == nullptr) return;
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = extras.reach = extras.pool_limit = extras.sure_until_ms = 0;
  extras.cut_off = false;
  quotas_.set_extras(quota, extras);

  const Loan& loan = loans_[quota];
  const std::uint64_t spent = account->earlier + context_.ledger_state.account(quota).committed;
  const std::uint64_t kept = loan.told_terms.kind == config::QuotaKind::concurrency ? spent : used(quota);
  const lending::Report last{.quota = context_.ledger_state.account(quota).name,
                             .terms = loan.told_terms,
                             .loan = static_cast<std::uint64_t>(account->id),
                             .sequence = account->sequence,
                             .earlier = account->earlier,
                             .forgiven = account->forgiven,
                             .spent = kept,
                             .used = kept,
                             .floor = kept,
                             .steady_ms = context_.now.ms,
                             .announced = saved_thresholds(context_.ledger_state, quota).announced};
  context_.recorder.record(ledger::LoanSet{quota});
  if (loan.told_scope != config::Scope::host && !lends(quota)) {
    context_.recorder.after_sync(
        [this, scope = loan.told_scope, last] { context_.host.ask_lender(scope, last, next_ticket()); });
  }
  due_.erase({loan.due_ms, quota});
  loans_.erase(quota);
}

void Loans::record(std::uint32_t quota, Loan& loan, const ledger::Event& event) {
  context_.recorder.record(event);
  ++loan.unsynced;
  context_.recorder.after_sync(while_open(quota, loan, [this, quota](Loan& synced) {
    if (--synced.unsynced == 0) attend(quota, synced);
  }));
}

void Loans::move_ceiling(std::uint32_t quota, Loan& loan) {
  // Even if a charge has raised the floor that far, since that one may not be durable.
  if (loan.target > std::exchange(loan.recorded, loan.target))
    record(quota, loan, ledger::CeilingSet{quota, std::max(loan.target, floor(quota)) - earlier(quota)});
  if (loan.target < loan.durable || loan.unsynced == 0 || !shm::in_place(shm::Safeguard::durable_ceiling))
    loan.durable = loan.target;
  Quotas::Extras extras = quotas_.extras(quota);
  const std::uint64_t before =
      std::exchange(extras.ceiling, loan.counted ? saturating_sub(loan.durable, loan.uncounted) : 0);
  quotas_.set_extras(quota, extras);
  if (extras.ceiling > before) shm::announce_progress(*context_.segment.header);
}

void Loans::take_grant(std::uint32_t quota, Loan& loan, const lending::LenderGrant& grant) {
  ledger::LoanSet account = *context_.ledger_state.loan(quota);
  const bool forgives = std::exchange(account.forgiven, grant.forgiven) != grant.forgiven;
  if (std::exchange(account.allowance, grant.allowance) != grant.allowance) {
    // The lender writes off a loan whose sequence goes back, so it hears of this one only once it is durable.
    ++account.sequence;
    record(quota, loan, account);
  } else if (forgives) {
    context_.recorder.record(account);
  }
  if (quotas_.extras(quota).cut_off)
    spdlog::info("{}: its lender answers again", context_.ledger_state.account(quota).name);
  loan.silent_since_ms.reset();
  loan.target = std::min(grant.allowance, grant.keep);
  loan.recalled = grant.keep < grant.allowance;
  loan.granted_room = saturating_sub(loan.target, loan.told_used);
  // Beyond `reach` clients are refused, and ask again by themselves once that is old.
  loan.left_waiting = loan.need > loan.target;
  if (loan.need > grant.reach) loan.refused_need = std::exchange(loan.need, 0);
  if (loan.need <= loan.target) loan.need = 0;
  if (loan.refused_need <= loan.target) loan.refused_need = 0;

  Quotas::Extras extras = quotas_.extras(quota);
  extras.reach = std::max(grant.reach, loan.target);
  extras.pool_limit = grant.terms.limit;
  extras.pool_rate = grant.terms.rate;
  if (grant.terms.credit) extras.spent_elsewhere = saturating_sub(grant.ever_spent, loan.told_spent);
  // Nobody is to be refused in a new window on the figures of the last.
  const std::int64_t window_ms = loan.told_window_end_wall_ms == 0
                                     ? INT64_MAX
                                     : loan.told_window_end_wall_ms - context_.wall(context_.now.ms);
  extras.sure_until_ms =
      context_.now.ms + std::min<std::uint64_t>(grant.sure_ms, std::max<std::int64_t>(window_ms, 0));
  extras.cut_off = false;
  quotas_.set_extras(quota, extras);
}

void Loans::take_thresholds(std::uint32_t quota, Loan& loan, const lending::LenderGrant& grant) {
  loan.told_peak = 0;
  const ledger::ThresholdsSaved before = saved_thresholds(context_.ledger_state, quota);
  ledger::ThresholdsSaved saved{quota, grant.raised, before.announced};
  for (const lending::Crossing& crossing : grant.crossings) {
    if (crossing.number <= before.announced) continue;
    announce_threshold(context_, quota, crossing.percent, {crossing.spent, crossing.limit});
    saved.announced = crossing.number;
  }
  // The lender drops a crossing when it hears of this, so it hears only once that is durable.
  if (saved != before) record(quota, loan, saved);
  loan.urgent |= !grant.crossings.empty();
}

void Loans::take_silence(std::uint32_t quota, Loan& loan) {
  // Long enough for a lender to start, or for one lost request to be tried again.
  constexpr std::uint64_t kCutOffAfterMs = 200;
  loan.silent_since_ms = loan.silent_since_ms.value_or(loan.asked_ms);
  loan.urgent = true;
  if (on_handed_back_ || context_.now.ms < *loan.silent_since_ms + kCutOffAfterMs) return;
  loan.target =
      std::max(loan.target, context_.ledger_state.loan(quota)->allowance + quotas_.rule(quota)->borrow);
  const bool was_cut_off = quotas_.extras(quota).cut_off;
  if (was_cut_off && loan.target == loan.recorded) return;
  if (!was_cut_off) {
    spdlog::warn("{}: its lender does not answer; {} units are left to spend",
                 context_.ledger_state.account(quota).name, saturating_sub(loan.target, used(quota)));
  }
  move_ceiling(quota, loan);
  // Not before what it may borrow is on disk, or a reserve would be refused that is about to fit.
  context_.recorder.after_sync(while_open(quota, loan, [this, quota](const Loan& silent) {
    if (!silent.silent_since_ms) return;
    Quotas::Extras shown = quotas_.extras(quota);
    shown.reach = std::max(shown.reach, silent.target);
    shown.sure_until_ms = 0;
    shown.cut_off = true;
    quotas_.set_extras(quota, shown);
  }));
}

}  // namespace allot::engine
