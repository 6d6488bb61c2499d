// The part of Allowances that decides when to report to the host or etcd, and for how much to ask.
#include "daemon/engine/allowance/allowances.hpp"

#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/lending/bound.hpp"
#include "shm/ops/signals.hpp"

namespace allot::engine {
namespace {

// An allowance is sized to last about this long.
constexpr std::uint64_t kAheadMs = 2000;
constexpr std::uint64_t kIdleAfterMs = 60'000;
// Kept between bursts, so that the first reserve of the next one need not wait.
constexpr std::uint64_t kStandingShare = 200;
// A reserve that still waits asks again well within this.
constexpr std::uint64_t kWantLastsMs = 1000;

// The least time from an answer to the next report, by its reason.
constexpr std::uint64_t kPrefetchMs = 5;
constexpr std::uint64_t kRepeatNeedMs = 25;
constexpr std::uint64_t kPromptNewsMs = 100;
constexpr std::uint64_t kNewsOfTrueUpMs = 500;
constexpr std::uint64_t kNewsMs = 1000;
constexpr std::uint64_t kLocalNewsMs = 2;
constexpr std::uint64_t kRefreshMs = 5000;
constexpr std::uint64_t kShortestRetryMs = 50;
constexpr std::uint64_t kLongestRetryMs = 1000;

}  // namespace

void Allowances::review_lent(std::uint32_t quota, std::uint64_t wanted) {
  Allowance& state = open(quota);
  const std::uint64_t in_use = used(quota);
  // The client may have been served since it asked. That must not pass for a need beyond a domain's bound, or
  // the pool would be blamed for the next refusal.
  if (wanted != 0 && own_limits_refuse(quota, wanted)) wanted = 0;
  if (wanted != 0 || in_use > state.told_used) state.demand_ms = context_.now.ms;
  if (wanted != 0) state.wanted_ms = context_.now.ms;
  if (wanted != 0 && in_use + wanted <= state.target) {
    // A sibling's guarantee may be in its way, and it cannot be refused on an old `reach`.
    state.urgent |= state.ticket == 0 && !quotas_.guaranteed_children(quota).empty() &&
                    quotas_.extras(quota).sure_until_ms <= context_.now.ms;
  } else if (wanted != 0) {
    if (state.need == 0 && !state.left_waiting)
      state.step = std::min(2 * std::max(state.step, wanted), quotas_.limit(quota));
    // The smallest, so that a large request that cannot be met does not keep the others waiting.
    state.need = state.need > state.target ? std::min(state.need, in_use + wanted) : in_use + wanted;
  }
  attend(quota, state);
}

bool Allowances::own_limits_refuse(std::uint32_t quota, std::uint64_t amount) const {
  const std::vector<std::string> names =
      lending::bounding_quotas(context_.ledger_state.account(quota).name, *context_.config);
  std::uint64_t room = 0;
  for (const std::string& name : names) {
    const std::optional<std::uint32_t> own = context_.ledger_state.find(name);
    if (!own || quotas_.rule(*own) == nullptr) return false;
    room += saturating_sub(quotas_.limit(*own), counters_.read_all(*own).used());
  }
  return !names.empty() && room < amount;
}

void Allowances::run() {
  constexpr unsigned kAllowancesPerRound = 256;
  for (unsigned count = 0;
       count < kAllowancesPerRound && !due_.empty() && due_.begin()->first <= context_.now.ms; ++count) {
    const std::uint32_t quota = due_.extract(due_.begin()).value().second;
    if (Allowance* const state = find(quota)) attend(quota, *state);
  }
}

void Allowances::attend(std::uint32_t quota, Allowance& state) {
  if (state.is_booking_true_up) return;
  due_.erase({state.due_ms, quota});
  if (on_handed_back_) return wind_down(quota, state);
  if (context_.now.ms >= state.wanted_ms + kWantLastsMs) state.need = 0;
  const std::uint64_t since_ms = context_.now.ms - state.asked_ms;
  if (state.ticket == 0 && state.need == 0 && !state.silent_since_ms && since_ms >= kNewsMs) {
    const std::uint64_t in_use = report(quota, floor(quota)).used;
    const std::uint64_t spending = saturating_sub(in_use, state.told_used) * kAheadMs / since_ms;
    const std::uint64_t room = 2 * std::max({state.step / 2, spending, standing_step(quota, state)});
    state.target =
        std::min(state.target, in_use + (context_.now.ms < state.demand_ms + kIdleAfterMs ? room : 0));
  }
  // It was lent out of a credit that may be gone.
  if (quotas_.tenant_terms(quota).awaits_balance) {
    state.need = state.refused_need = 0;
    state.target = std::min(state.target, used(quota));
  }
  move_ceiling(quota, state);
  // The next report cannot be made until that one has been answered.
  if (state.ticket != 0 && priority_of(state) > state.told_priority) {
    state.told_priority = priority_of(state);
    context_.host.raise_priority(context_.ledger_state.account(quota).name, state.told_priority);
  }
  if (state.ticket != 0 || state.unsynced != 0) return;
  const std::optional<std::uint64_t> due_ms = report_due_ms(quota, state);
  if (!due_ms) return;
  if (*due_ms <= context_.now.ms) return ask(quota, state);
  state.due_ms = *due_ms;
  due_.emplace(state.due_ms, quota);
}

void Allowances::hand_back(Recorder::Callback done) {
  on_handed_back_ = std::move(done);
  for (const auto& [quota, state] : allowances_) {
    if (find(quota) != nullptr && !state.silent_since_ms) handing_back_.insert(quota);
  }
  if (handing_back_.empty()) return on_handed_back_();
  for (const std::uint32_t quota : std::set(handing_back_)) attend(quota, allowances_.at(quota));
}

// Demand is no longer reported, so nothing more is borrowed while the daemon stops.
void Allowances::wind_down(std::uint32_t quota, Allowance& state) {
  if (!handing_back_.contains(quota)) return move_ceiling(quota, state);
  state.need = state.refused_need = 0;
  if (!state.silent_since_ms) state.target = std::min(state.target, report(quota, floor(quota)).used);
  move_ceiling(quota, state);
  if (state.ticket != 0 || state.unsynced != 0 || !state.counted) return;
  // Just after a turn the counter still has the last window's units, and the last report would keep as many.
  if (quotas_.counter_lags(quota) && !std::exchange(state.recounted_last, true)) return recount(quota, state);
  if (!state.told_last && !state.silent_since_ms &&
      has_news(state, report(quota, lowest_floor(quota, state)))) {
    state.told_last = true;
    return ask(quota, state);
  }
  handing_back_.erase(quota);
  if (handing_back_.empty()) on_handed_back_();
}

lending::Priority Allowances::priority_of(const Allowance& state) {
  if (state.urgent || state.recalled || state.need != 0) return lending::Priority::awaited;
  return state.expects_true_up ? lending::Priority::prompt : lending::Priority::routine;
}

bool Allowances::has_news(const Allowance& state, const lending::Report& now) {
  return state.urgent || now.used != state.told_used || now.spent != state.told_spent ||
         now.floor != state.told_floor;
}

// A rate refills only what it has heard of, and near the limit others are refused by these figures.
bool Allowances::news_matters(std::uint32_t quota, const Allowance& state, const lending::Report& now) const {
  return now.terms.kind == config::QuotaKind::rate ||
         saturating_sub(quotas_.extras(quota).reach, std::max(now.used, state.told_used)) <
             now.terms.limit / 4;
}

std::uint64_t Allowances::standing_step(std::uint32_t quota, const Allowance& state) const {
  if (on_handed_back_ || quotas_.tenant_terms(quota).awaits_balance ||
      context_.now.ms >= state.demand_ms + kIdleAfterMs)
    return 0;
  return std::max<std::uint64_t>(quotas_.limit(quota) / kStandingShare, 1);
}

std::optional<std::uint64_t> Allowances::report_due_ms(std::uint32_t quota, const Allowance& state) const {
  if (state.silent_since_ms)
    return state.answered_ms +
           std::clamp(state.answered_ms - *state.silent_since_ms, kShortestRetryMs, kLongestRetryMs);
  const lending::Report now = report(quota, lowest_floor(quota, state));
  if (state.urgent || (state.recalled && now.floor < state.told_floor) || now.earlier != state.told_earlier)
    return 0;
  if (state.need != 0) return state.answered_ms + (state.left_waiting ? kRepeatNeedMs : 0);
  if (now.used > state.told_used && saturating_sub(state.target, now.used) < (state.granted_room + 1) / 2)
    return state.answered_ms + kPrefetchMs;
  if (has_news(state, now)) {
    if (quotas_.rule(quota)->scope == config::Scope::domains) return state.answered_ms + kLocalNewsMs;
    if (news_matters(quota, state, now)) return state.answered_ms + kPromptNewsMs;
    return state.answered_ms + (state.expects_true_up ? kNewsOfTrueUpMs : kNewsMs);
  }
  const ledger::AllowanceSet& account = *context_.ledger_state.allowance(quota);
  const bool rests = now.floor <= now.used && account.granted >= now.floor &&
                     account.forgiven >= now.earlier && context_.now.ms >= state.demand_ms + kIdleAfterMs;
  return rests ? std::nullopt : std::optional(state.answered_ms + kRefreshMs);
}

lending::Report Allowances::report(std::uint32_t quota, std::uint64_t floor) const {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const ledger::AllowanceSet& booked = *context_.ledger_state.allowance(quota);
  const config::Rule& rule = *quotas_.rule(quota);
  lending::Report report{.quota = account.name,
                         .terms = lending::Terms::of(rule),
                         .allowance_id = static_cast<std::uint64_t>(booked.id),
                         .sequence = booked.sequence,
                         .earlier = booked.earlier,
                         .forgiven = booked.forgiven,
                         .spent = booked.earlier + account.committed,
                         .floor = std::max(floor, booked.earlier + account.committed),
                         .borrow = rule.borrow,
                         .steady_ms = context_.now.ms,
                         .window_end_wall_ms = account.window_end_wall_ms};
  if (const ledger::ThresholdsSaved* saved = context_.ledger_state.thresholds(quota)) {
    report.raised = saved->raised;
    report.announced = saved->announced;
  }
  report.terms.limit = quotas_.limit(quota);
  if (rule.rate.units != 0) report.terms = {config::QuotaKind::rate, report.terms.limit, rule.rate};
  report.terms.credit = quotas_.tenant_terms(quota).credit;
  if (rule.scope == config::Scope::fleet) report.terms_version = quotas_.terms_version(quota);
  if (rule.is_budget()) report.lapsed = saturating_sub(account.lapsed, booked.earlier);
  report.used = std::min(used(quota), report.floor);
  for (const std::uint32_t child : quotas_.guaranteed_children(quota)) {
    const std::uint64_t guarantee = quotas_.rule(child)->guarantee;
    const ledger::Account& below = context_.ledger_state.account(child);
    report.guarantee += guarantee;
    report.used += saturating_sub(
        guarantee, rule.kind == config::QuotaKind::concurrency ? below.reserved : below.used());
  }
  return report;
}

void Allowances::ask(std::uint32_t quota, Allowance& state) {
  // Only here, so that the floor costs one sync a report, however busy the quota is.
  if (const std::uint64_t lowest = lowest_floor(quota, state); lowest != floor(quota))
    context_.recorder.record(ledger::CeilingSet{quota, lowest - earlier(quota)});
  lending::Report sent = report(quota, floor(quota));
  bool gives_back = sent.floor < state.told_floor;
  // The lender may take this floor as the allowance and never get to say so.
  if (ledger::AllowanceSet account = *context_.ledger_state.allowance(quota); account.granted > sent.floor) {
    account.granted = sent.floor;
    context_.recorder.record(account);
    gives_back = true;
  }
  const std::uint64_t since_ms = std::max<std::uint64_t>(context_.now.ms - state.asked_ms, 1);
  // It grows by at most eight times a report, so that one quick burst does not pass for a steady rate.
  const std::uint64_t spent_since = saturating_sub(sent.used, state.told_used);
  const std::uint64_t spending = std::min(spent_since * kAheadMs / since_ms, 8 * spent_since);
  const std::uint64_t kept = since_ms >= kNewsMs && state.need == 0 ? state.step / 2 : state.step;
  const std::uint64_t standing = standing_step(quota, state);
  state.step = standing == 0 ? 0 : std::min(std::max({kept, spending, standing}), sent.terms.limit);

  if (quotas_.extras(quota).queue_length == 0) state.refused_need = 0;
  sent.need =
      std::max(state.need != 0 ? state.need : state.refused_need, sent.used > sent.floor ? sent.used : 0);
  // Not for every unit, or each report would change the pool.
  const bool has_enough = sent.floor >= sent.used + state.step - state.step / 4;
  sent.wish = std::max(sent.need, has_enough ? sent.floor : sent.used + state.step);
  state.told_priority = sent.wish > sent.floor || news_matters(quota, state, sent)
                            ? lending::Priority::awaited
                            : priority_of(state);
  sent.bound = lending::bound_on(quota, *context_.config, context_.ledger_state);
  if (state.reports_refund) {
    const std::string cursor = refund_cursor(sent.quota, sent.window_end_wall_ms);
    if (const std::uint64_t refund = context_.ledger_state.cursor(cursor); refund != 0)
      sent.refund = {refund - 1, context_.ledger_state.cursor(cursor + kOutsideWindow)};
  }
  sent.true_ups = own_true_ups(quota);
  sent.soft_percents.assign(quotas_.rule(quota)->soft_percents.begin(),
                            quotas_.rule(quota)->soft_percents.end());
  sent.peak = state.told_peak = std::max(state.told_peak, std::exchange(state.peak, 0));
  state.told_spent = sent.spent;
  state.told_lapsed = sent.lapsed;
  state.told_used = sent.used;
  state.told_earlier = sent.earlier;
  state.told_window_end_wall_ms = context_.ledger_state.account(quota).window_end_wall_ms;
  state.told_scope = quotas_.rule(quota)->scope;
  state.told_terms = sent.terms;
  std::ranges::move(std::exchange(state.after_next_report, {}), std::back_inserter(state.after_answer));
  state.urgent = state.expects_true_up = false;
  state.asked_ms = context_.now.ms;
  state.ticket = next_ticket();
  Recorder::Callback send =
      while_open(quota, state, [this, quota, sent = std::move(sent)](Allowance& asking) mutable {
        sent.priority = asking.told_priority;
        asking.told_floor = sent.floor;
        under_way_[asking.ticket] = quota;
        context_.host.ask_lender(asking.told_scope, sent, asking.ticket);
      });
  if (gives_back && shm::in_place(shm::Safeguard::durable_return))
    return context_.recorder.after_sync(std::move(send));
  send();
}

// From a random start, so that an answer that was meant for an earlier engine matches nothing.
std::uint64_t Allowances::next_ticket() {
  return last_ticket_ = (last_ticket_ == 0 ? context_.host.random() >> 1 : last_ticket_) + 1;
}

void Allowances::on_free(std::uint32_t quota, std::uint64_t amount) {
  Allowance* const state = find(quota);
  if (state == nullptr) return;
  const bool has_thresholds = !quotas_.rule(quota)->soft_percents.empty();
  // Before the window ends, if it can: see lending::Pool. And before others' spending is added to these
  // units.
  state->urgent |= quotas_.rule(quota)->window.has_value() || has_thresholds;
  const std::uint64_t spent = earlier(quota) + context_.ledger_state.account(quota).committed + amount;
  const bool lender_knows = spent <= state->told_spent && state->ticket == 0 && !state->silent_since_ms;
  if (has_thresholds && !lender_knows) state->peak = std::max(state->peak, spent);
}

void Allowances::on_answer(std::uint64_t ticket, const std::optional<lending::LenderGrant>& grant) {
  const auto asked = under_way_.extract(ticket);
  Allowance* const state = asked ? find(asked.mapped()) : nullptr;
  if (state == nullptr || state->ticket != ticket) return;
  const std::uint32_t quota = asked.mapped();
  state->ticket = 0;
  state->answered_ms = context_.now.ms;
  if (grant) {
    take_grant(quota, *state, *grant);
    take_thresholds(quota, *state, *grant);
    take_true_ups(quota, *state, *grant);
    state->told_floor = std::max(state->told_floor, grant->allowance);
    for (const Recorder::Callback& done : std::exchange(state->after_answer, {})) done();
  } else {
    take_silence(quota, *state);
  }
  attend(quota, *state);
  shm::announce_progress(*context_.segment.header);
}

void Allowances::after_report(std::string_view name, Recorder::Callback done) {
  const std::optional<std::uint32_t> quota = context_.ledger_state.find(name);
  Allowance* const state = quota ? find(*quota) : nullptr;
  if (state == nullptr) return done();
  state->after_next_report.push_back(std::move(done));
  nudge(name);
}

void Allowances::nudge(std::string_view name) {
  const std::optional<std::uint32_t> quota = context_.ledger_state.find(name);
  Allowance* const state = quota ? find(*quota) : nullptr;
  if (state == nullptr) return;
  state->urgent = true;
  if (!quotas_.extras(*quota).cut_off) state->silent_since_ms.reset();
  state->answered_ms = state->silent_since_ms.value_or(state->answered_ms);
  attend(*quota, *state);
}

void Allowances::nudge_all() {
  for (const auto& [quota, state] : allowances_) nudge(context_.ledger_state.account(quota).name);
}

bool Allowances::is_settled(std::uint32_t quota) const {
  const ledger::AllowanceSet* account = context_.ledger_state.allowance(quota);
  const auto state = allowances_.find(quota);
  if (account == nullptr || state == allowances_.end()) return true;
  // Another allowance would report the same true-ups again.
  return state->second.ticket == 0 && state->second.unsynced == 0 && !report_due_ms(quota, state->second) &&
         account->granted <= account->forgiven &&
         own_true_ups(quota).value_or(lending::BookedTrueUps()).empty();
}

std::vector<lending::Report> Allowances::reports() const {
  std::vector<lending::Report> reports;
  reports.reserve(allowances_.size());
  for (const auto& [quota, state] : allowances_) {
    // Until a lower one is durable, a power loss could bring the old floor or allowance back.
    reports.push_back(report(
        quota, std::max({floor(quota), context_.ledger_state.allowance(quota)->granted, state.told_floor})));
    reports.back().true_ups = own_true_ups(quota);
    reports.back().bound = lending::bound_on(quota, *context_.config, context_.ledger_state);
  }
  return reports;
}

std::vector<Allowances::Row> Allowances::rows() const {
  std::vector<Row> rows;
  rows.reserve(allowances_.size());
  for (const auto& [quota, state] : allowances_) {
    const ledger::Account& account = context_.ledger_state.account(quota);
    const ledger::AllowanceSet& booked = *context_.ledger_state.allowance(quota);
    rows.push_back({account.name, saturating_sub(booked.granted, booked.earlier), account.committed,
                    saturating_sub(booked.earlier + account.used(), booked.granted),
                    quotas_.extras(quota).cut_off});
  }
  return rows;
}

}  // namespace allot::engine
