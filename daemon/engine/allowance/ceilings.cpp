// The part of Allowances that writes the segment and the ledger.
#include <spdlog/spdlog.h>

#include "daemon/engine/allowance/allowances.hpp"
#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/engine/policy/thresholds.hpp"
#include "shm/ops/signals.hpp"

namespace allot::engine {

Allowances::Allowance* Allowances::find(std::uint32_t quota) {
  const auto found = allowances_.find(quota);
  if (found == allowances_.end() || context_.ledger_state.allowance(quota) == nullptr || !lends(quota))
    return nullptr;
  return found->second.serial == context_.ledger_state.account(quota).serial ? &found->second : nullptr;
}

std::uint64_t Allowances::earlier(std::uint32_t quota) const {
  return context_.ledger_state.allowance(quota)->earlier;
}

std::uint64_t Allowances::floor(std::uint32_t quota) const {
  return earlier(quota) + context_.ledger_state.account(quota).ceiling;
}

std::uint64_t Allowances::used(std::uint32_t quota) const {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const shm::LevelUsage counted = counters_.read_all(quota);
  const std::uint64_t committed =
      quotas_.counter_lags(quota) ? account.committed : std::max(account.committed, counted.committed);
  return earlier(quota) + committed + counted.reserved;
}

std::uint64_t Allowances::lowest_floor(std::uint32_t quota, const Allowance& state) const {
  if (quotas_.rule(quota)->shadow) return std::max(state.target, used(quota));
  if (!state.counted) return floor(quota);
  // The target is fenced, so the counter has whatever was granted under a higher one. The ledger state may
  // still have a hold that has ended, and that a power loss would bring back.
  const std::uint64_t granted = std::max(counters_.read_all(quota).used() + state.uncounted,
                                         context_.ledger_state.account(quota).used());
  return std::min(floor(quota), std::max(state.target, earlier(quota) + granted));
}

Recorder::Callback Allowances::while_open(std::uint32_t quota, const Allowance& state,
                                          std::function<void(Allowance&)> callback) {
  return [this, quota, number = state.number, callback = std::move(callback)] {
    if (Allowance* const found = find(quota); found != nullptr && found->number == number) callback(*found);
  };
}

Allowances::Allowance& Allowances::open(std::uint32_t quota) {
  if (Allowance* const known = find(quota)) return *known;
  if (context_.ledger_state.allowance(quota) == nullptr) {
    context_.recorder.record(ledger::AllowanceSet{quota, ledger::Hash{context_.host.random() | 1}});
    publish_lent(quota);
  }
  const ledger::Account& account = context_.ledger_state.account(quota);
  const std::uint64_t target = std::min(floor(quota), context_.ledger_state.allowance(quota)->granted);
  Allowance& state = allowances_[quota];
  due_.erase({state.due_ms, quota});
  state = {.number = ++opened_,
           .serial = account.serial,
           .target = target,
           .recorded = target,
           .durable = target,
           .demand_ms = context_.now.ms};
  // What was granted before there was a ceiling, or outlasted a lost segment, is owed to the lender too.
  record(quota, state, ledger::CeilingSet{quota, std::max(account.ceiling, account.used())});
  // The last daemon may have booked a charge, and died before the counter had it.
  recount(quota, state);
  return state;
}

void Allowances::recount(std::uint32_t quota, Allowance& state) {
  state.counted = !shm::in_place(shm::Safeguard::allowance_recount);
  quotas_.after_recount(quota, while_open(quota, state, [this, quota](Allowance& counted) {
                          counted.counted = true;
                          attend(quota, counted);
                        }));
}

void Allowances::publish_lent(std::uint32_t quota) {
  const ledger::AllowanceSet* account = context_.ledger_state.allowance(quota);
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = 0;
  extras.pool_limit = quotas_.limit(quota);
  extras.pool_rate = {};
  extras.reach =
      account == nullptr
          ? extras.pool_limit
          : std::max(account->granted, std::max(account->earlier, account->forgiven) + extras.pool_limit);
  extras.sure_until_ms = 0;
  quotas_.set_extras(quota, extras);
}

void Allowances::close(std::uint32_t quota) {
  const ledger::AllowanceSet* account = context_.ledger_state.allowance(quota);
  if (account == nullptr) return;
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = extras.reach = extras.pool_limit = extras.sure_until_ms = extras.refunded = 0;
  extras.cut_off = false;
  quotas_.set_extras(quota, extras);

  const Allowance& state = allowances_[quota];
  const std::uint64_t spent = account->earlier + context_.ledger_state.account(quota).committed;
  const std::uint64_t kept = state.told_terms.kind == config::QuotaKind::concurrency ? spent : used(quota);
  const lending::Report last{.quota = context_.ledger_state.account(quota).name,
                             .terms = state.told_terms,
                             .allowance_id = static_cast<std::uint64_t>(account->id),
                             .sequence = account->sequence,
                             .earlier = account->earlier,
                             .forgiven = account->forgiven,
                             .spent = kept,
                             .used = kept,
                             .floor = kept,
                             .steady_ms = context_.now.ms,
                             .announced = saved_thresholds(context_.ledger_state, quota).announced};
  context_.recorder.record(ledger::AllowanceSet{quota});
  if (state.told_scope != config::Scope::host && !lends(quota)) {
    context_.recorder.after_sync(
        [this, scope = state.told_scope, last] { context_.host.ask_lender(scope, last, next_ticket()); });
  }
  for (const auto* waiting : {&state.after_answer, &state.after_next_report}) {
    for (const Recorder::Callback& done : *waiting) done();
  }
  due_.erase({state.due_ms, quota});
  allowances_.erase(quota);
}

void Allowances::record(std::uint32_t quota, Allowance& state, const ledger::Event& event) {
  context_.recorder.record(event);
  ++state.unsynced;
  context_.recorder.after_sync(while_open(quota, state, [this, quota](Allowance& synced) {
    if (--synced.unsynced == 0) attend(quota, synced);
  }));
}

void Allowances::move_ceiling(std::uint32_t quota, Allowance& state) {
  // Even if a charge has raised the floor that far, since that one may not be durable.
  if (state.target > std::exchange(state.recorded, state.target))
    record(quota, state, ledger::CeilingSet{quota, std::max(state.target, floor(quota)) - earlier(quota)});
  if (state.target < state.durable || state.unsynced == 0 || !shm::in_place(shm::Safeguard::durable_ceiling))
    state.durable = state.target;
  Quotas::Extras extras = quotas_.extras(quota);
  const std::uint64_t before =
      std::exchange(extras.ceiling, state.counted ? saturating_sub(state.durable, state.uncounted) : 0);
  quotas_.set_extras(quota, extras);
  if (extras.ceiling > before) shm::announce_progress(*context_.segment.header);
}

void Allowances::take_grant(std::uint32_t quota, Allowance& state, const lending::LenderGrant& grant) {
  ledger::AllowanceSet account = *context_.ledger_state.allowance(quota);
  const bool forgives = std::exchange(account.forgiven, grant.forgiven) != grant.forgiven;
  if (std::exchange(account.granted, grant.allowance) != grant.allowance) {
    // The lender writes off an allowance whose sequence goes back, so it hears of this one only once it is
    // durable.
    ++account.sequence;
    record(quota, state, account);
  } else if (forgives) {
    context_.recorder.record(account);
  }
  if (quotas_.extras(quota).cut_off)
    spdlog::info("{}: its lender answers again", context_.ledger_state.account(quota).name);
  state.silent_since_ms.reset();
  state.target = std::min(grant.allowance, grant.keep);
  state.recalled = grant.keep < grant.allowance;
  state.granted_room = saturating_sub(state.target, state.told_used);
  // Beyond `reach` clients are refused, and ask again by themselves once that is old.
  state.left_waiting = state.need > state.target;
  if (state.need > grant.reach) state.refused_need = std::exchange(state.need, 0);
  if (state.need <= state.target) state.need = 0;
  if (state.refused_need <= state.target) state.refused_need = 0;

  Quotas::Extras extras = quotas_.extras(quota);
  extras.reach = std::max(grant.reach, state.target);
  extras.pool_limit = grant.terms.limit;
  extras.pool_rate = grant.terms.rate;
  extras.refunded = grant.refunded;
  extras.lacks_credit = grant.lacks_credit;
  if (grant.terms.money_places != 0)
    extras.spent_elsewhere =
        static_cast<std::int64_t>(grant.ever_spent - state.told_spent - state.told_lapsed);
  // Nobody is to be refused in a new window on the figures of the last.
  const std::int64_t window_ms = state.told_window_end_wall_ms == 0
                                     ? INT64_MAX
                                     : state.told_window_end_wall_ms - context_.wall(context_.now.ms);
  extras.sure_until_ms =
      context_.now.ms + std::min<std::uint64_t>(grant.sure_ms, std::max<std::int64_t>(window_ms, 0));
  extras.cut_off = false;
  quotas_.set_extras(quota, extras);

  if (!state.told_terms.credit) return;
  const std::string cursor = lent_credit_cursor(context_.ledger_state.account(quota).name);
  if (context_.ledger_state.cursor(cursor) == *state.told_terms.credit) return;
  // First, or clients would have the old allowance whole again.
  move_ceiling(quota, state);
  context_.recorder.record(ledger::CursorSet{cursor, *state.told_terms.credit});
  quotas_.publish(quota);
}

void Allowances::take_thresholds(std::uint32_t quota, Allowance& state, const lending::LenderGrant& grant) {
  state.told_peak = 0;
  const ledger::ThresholdsSaved before = saved_thresholds(context_.ledger_state, quota);
  ledger::ThresholdsSaved saved{quota, grant.raised, before.announced};
  for (const lending::Crossing& crossing : grant.crossings) {
    if (crossing.number <= before.announced) continue;
    announce_threshold(context_, quota, crossing.percent, {crossing.spent, crossing.limit});
    saved.announced = crossing.number;
  }
  // The lender drops a crossing when it hears of this, so it hears only once that is durable.
  if (saved != before) record(quota, state, saved);
  state.urgent |= !grant.crossings.empty();
}

void Allowances::take_silence(std::uint32_t quota, Allowance& state) {
  // Long enough for a lender to start, or for one lost request to be tried again.
  constexpr std::uint64_t kCutOffAfterMs = 200;
  state.silent_since_ms = state.silent_since_ms.value_or(state.asked_ms);
  state.urgent = true;
  if (on_handed_back_ || context_.now.ms < *state.silent_since_ms + kCutOffAfterMs) return;
  state.target =
      std::max(state.target, context_.ledger_state.allowance(quota)->granted + quotas_.rule(quota)->borrow);
  const bool was_cut_off = quotas_.extras(quota).cut_off;
  if (was_cut_off && state.target == state.recorded) return;
  if (!was_cut_off) {
    spdlog::warn("{}: its lender does not answer; {} units are left to spend",
                 context_.ledger_state.account(quota).name, saturating_sub(state.target, used(quota)));
  }
  move_ceiling(quota, state);
  // Not before what it may borrow is on disk, or a reserve would be refused that is about to fit.
  context_.recorder.after_sync(while_open(quota, state, [this, quota](const Allowance& silent) {
    if (!silent.silent_since_ms) return;
    Quotas::Extras shown = quotas_.extras(quota);
    shown.reach = std::max(shown.reach, silent.target);
    shown.sure_until_ms = 0;
    shown.cut_off = true;
    quotas_.set_extras(quota, shown);
  }));
}

}  // namespace allot::engine
