#include "daemon/engine/allowance/loans.hpp"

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
constexpr std::uint64_t kNewsMs = 1000;
constexpr std::uint64_t kLocalNewsMs = 2;
constexpr std::uint64_t kRefreshMs = 5000;
constexpr std::uint64_t kShortestRetryMs = 50;
constexpr std::uint64_t kLongestRetryMs = 1000;

}  // namespace

void Loans::review(std::uint32_t quota, std::uint64_t wanted) {
  Loan& loan = open(quota);
  const std::uint64_t in_use = used(quota);
  // The client may have been served since it asked. That must not pass for a need beyond a domain's bound, or
  // the pool would be blamed for the next refusal.
  if (wanted != 0 && own_limits_refuse(quota, wanted)) wanted = 0;
  if (wanted != 0 || in_use > loan.told_used) loan.demand_ms = context_.now.ms;
  if (wanted != 0) loan.wanted_ms = context_.now.ms;
  if (wanted != 0 && in_use + wanted <= loan.target) {
    // A sibling's guarantee may be in its way, and it cannot be refused on an old `reach`.
    loan.urgent |= loan.ticket == 0 && !quotas_.guaranteed_children(quota).empty() &&
                   quotas_.extras(quota).sure_until_ms <= context_.now.ms;
  } else if (wanted != 0) {
    if (loan.need == 0 && !loan.left_waiting)
      loan.step = std::min(2 * std::max(loan.step, wanted), quotas_.limit(quota));
    // The smallest, so that a large request that cannot be met does not keep the others waiting.
    loan.need = loan.need > loan.target ? std::min(loan.need, in_use + wanted) : in_use + wanted;
  }
  attend(quota, loan);
}

bool Loans::own_limits_refuse(std::uint32_t quota, std::uint64_t amount) const {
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

void Loans::run() {
  constexpr unsigned kLoansPerRound = 256;
  for (unsigned count = 0; count < kLoansPerRound && !due_.empty() && due_.begin()->first <= context_.now.ms;
       ++count) {
    const std::uint32_t quota = due_.extract(due_.begin()).value().second;
    if (Loan* const loan = find(quota)) attend(quota, *loan);
  }
}

void Loans::attend(std::uint32_t quota, Loan& loan) {
  due_.erase({loan.due_ms, quota});
  if (on_handed_back_) return wind_down(quota, loan);
  if (context_.now.ms >= loan.wanted_ms + kWantLastsMs) loan.need = 0;
  const std::uint64_t since_ms = context_.now.ms - loan.asked_ms;
  if (loan.ticket == 0 && loan.need == 0 && !loan.silent_since_ms && since_ms >= kNewsMs) {
    const std::uint64_t in_use = report(quota, floor(quota)).used;
    const std::uint64_t spending = saturating_sub(in_use, loan.told_used) * kAheadMs / since_ms;
    const std::uint64_t room = 2 * std::max({loan.step / 2, spending, standing_step(quota, loan)});
    loan.target =
        std::min(loan.target, in_use + (context_.now.ms < loan.demand_ms + kIdleAfterMs ? room : 0));
  }
  move_ceiling(quota, loan);
  if (loan.ticket != 0 || loan.unsynced != 0) return;
  const std::optional<std::uint64_t> due_ms = report_due_ms(quota, loan);
  if (!due_ms) return;
  if (*due_ms <= context_.now.ms) return ask(quota, loan);
  loan.due_ms = *due_ms;
  due_.emplace(loan.due_ms, quota);
}

void Loans::hand_back(Recorder::Callback done) {
  on_handed_back_ = std::move(done);
  for (const auto& [quota, loan] : loans_) {
    if (find(quota) != nullptr && !loan.silent_since_ms) handing_back_.insert(quota);
  }
  if (handing_back_.empty()) return on_handed_back_();
  for (const std::uint32_t quota : std::set(handing_back_)) attend(quota, loans_.at(quota));
}

// Demand is no longer reported, so nothing more is borrowed while the daemon stops.
void Loans::wind_down(std::uint32_t quota, Loan& loan) {
  if (!handing_back_.contains(quota)) return move_ceiling(quota, loan);
  loan.need = loan.refused_need = 0;
  if (!loan.silent_since_ms) loan.target = std::min(loan.target, report(quota, floor(quota)).used);
  move_ceiling(quota, loan);
  if (loan.ticket != 0 || loan.unsynced != 0 || !loan.counted) return;
  if (!loan.told_last && !loan.silent_since_ms && has_news(loan, report(quota, lowest_floor(quota, loan)))) {
    loan.told_last = true;
    return ask(quota, loan);
  }
  handing_back_.erase(quota);
  if (handing_back_.empty()) on_handed_back_();
}

bool Loans::has_news(const Loan& loan, const lending::Report& now) {
  return loan.urgent || now.used != loan.told_used || now.spent != loan.told_spent ||
         now.floor != loan.told_floor;
}

std::uint64_t Loans::standing_step(std::uint32_t quota, const Loan& loan) const {
  if (on_handed_back_ || context_.now.ms >= loan.demand_ms + kIdleAfterMs) return 0;
  return std::max<std::uint64_t>(quotas_.limit(quota) / kStandingShare, 1);
}

std::optional<std::uint64_t> Loans::report_due_ms(std::uint32_t quota, const Loan& loan) const {
  if (loan.silent_since_ms)
    return loan.answered_ms +
           std::clamp(loan.answered_ms - *loan.silent_since_ms, kShortestRetryMs, kLongestRetryMs);
  const lending::Report now = report(quota, lowest_floor(quota, loan));
  if (loan.urgent || (loan.recalled && now.floor < loan.told_floor) || now.earlier != loan.told_earlier)
    return 0;
  if (loan.need != 0) return loan.answered_ms + (loan.left_waiting ? kRepeatNeedMs : 0);
  if (now.used > loan.told_used && saturating_sub(loan.target, now.used) < (loan.granted_room + 1) / 2)
    return loan.answered_ms + kPrefetchMs;
  if (has_news(loan, now)) {
    if (quotas_.rule(quota)->scope == config::Scope::domains) return loan.answered_ms + kLocalNewsMs;
    // A rate refills only what it has heard of, and near the limit others are refused by these figures.
    const bool matters = now.terms.kind == config::QuotaKind::rate ||
                         saturating_sub(quotas_.extras(quota).reach, now.used) < now.terms.limit / 4;
    return loan.answered_ms + (matters ? kPromptNewsMs : kNewsMs);
  }
  const ledger::LoanSet& account = *context_.ledger_state.loan(quota);
  const bool rests = now.floor <= now.used && account.allowance >= now.floor &&
                     account.forgiven >= now.earlier && context_.now.ms >= loan.demand_ms + kIdleAfterMs;
  return rests ? std::nullopt : std::optional(loan.answered_ms + kRefreshMs);
}

lending::Report Loans::report(std::uint32_t quota, std::uint64_t floor) const {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const ledger::LoanSet& loan = *context_.ledger_state.loan(quota);
  const config::Rule& rule = *quotas_.rule(quota);
  lending::Report report{.quota = account.name,
                         .terms = lending::Terms::of(rule),
                         .loan = static_cast<std::uint64_t>(loan.id),
                         .sequence = loan.sequence,
                         .earlier = loan.earlier,
                         .forgiven = loan.forgiven,
                         .spent = loan.earlier + account.committed,
                         .floor = std::max(floor, loan.earlier + account.committed),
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

void Loans::ask(std::uint32_t quota, Loan& loan) {
  // Only here, so that the floor costs one sync a report, however busy the quota is.
  if (const std::uint64_t lowest = lowest_floor(quota, loan); lowest != floor(quota))
    context_.recorder.record(ledger::CeilingSet{quota, lowest - earlier(quota)});
  lending::Report sent = report(quota, floor(quota));
  bool gives_back = sent.floor < loan.told_floor;
  // The lender may take this floor as the allowance and never get to say so.
  if (ledger::LoanSet account = *context_.ledger_state.loan(quota); account.allowance > sent.floor) {
    account.allowance = sent.floor;
    context_.recorder.record(account);
    gives_back = true;
  }
  const std::uint64_t since_ms = std::max<std::uint64_t>(context_.now.ms - loan.asked_ms, 1);
  // It grows by at most eight times a report, so that one quick burst does not pass for a steady rate.
  const std::uint64_t spent_since = saturating_sub(sent.used, loan.told_used);
  const std::uint64_t spending = std::min(spent_since * kAheadMs / since_ms, 8 * spent_since);
  const std::uint64_t kept = since_ms >= kNewsMs && loan.need == 0 ? loan.step / 2 : loan.step;
  const std::uint64_t standing = standing_step(quota, loan);
  loan.step = standing == 0 ? 0 : std::min(std::max({kept, spending, standing}), sent.terms.limit);

  if (quotas_.extras(quota).queue_length == 0) loan.refused_need = 0;
  sent.need =
      std::max(loan.need != 0 ? loan.need : loan.refused_need, sent.used > sent.floor ? sent.used : 0);
  // Not for every unit, or each report would change the pool.
  const bool has_enough = sent.floor >= sent.used + loan.step - loan.step / 4;
  sent.wish = std::max(sent.need, has_enough ? sent.floor : sent.used + loan.step);
  sent.bound = lending::bound_on(quota, *context_.config, context_.ledger_state);
  sent.soft_percents.assign(quotas_.rule(quota)->soft_percents.begin(),
                            quotas_.rule(quota)->soft_percents.end());
  sent.peak = loan.told_peak = std::max(loan.told_peak, std::exchange(loan.peak, 0));
  loan.told_spent = sent.spent;
  loan.told_used = sent.used;
  loan.told_earlier = sent.earlier;
  loan.told_window_end_wall_ms = context_.ledger_state.account(quota).window_end_wall_ms;
  loan.told_scope = quotas_.rule(quota)->scope;
  loan.told_terms = sent.terms;
  loan.urgent = false;
  loan.asked_ms = context_.now.ms;
  loan.ticket = next_ticket();
  Recorder::Callback send = while_open(quota, loan, [this, quota, sent = std::move(sent)](Loan& asking) {
    asking.told_floor = sent.floor;
    under_way_[asking.ticket] = quota;
    context_.host.ask_lender(asking.told_scope, sent, asking.ticket);
  });
  if (gives_back && shm::in_place(shm::Safeguard::durable_return))
    return context_.recorder.after_sync(std::move(send));
  send();
}

// From a random start, so that an answer that was meant for an earlier engine matches nothing.
std::uint64_t Loans::next_ticket() {
  return last_ticket_ = (last_ticket_ == 0 ? context_.host.random() >> 1 : last_ticket_) + 1;
}

void Loans::on_free(std::uint32_t quota, std::uint64_t amount) {
  Loan* const loan = find(quota);
  if (loan == nullptr) return;
  const bool has_thresholds = !quotas_.rule(quota)->soft_percents.empty();
  // Before the window ends, if it can: see lending::Pool. And before others' spending is added to these
  // units.
  loan->urgent |= quotas_.rule(quota)->window.has_value() || has_thresholds;
  const std::uint64_t spent = earlier(quota) + context_.ledger_state.account(quota).committed + amount;
  const bool lender_knows = spent <= loan->told_spent && loan->ticket == 0 && !loan->silent_since_ms;
  if (has_thresholds && !lender_knows) loan->peak = std::max(loan->peak, spent);
}

void Loans::on_answer(std::uint64_t ticket, const std::optional<lending::LenderGrant>& grant) {
  const auto asked = under_way_.extract(ticket);
  Loan* const loan = asked ? find(asked.mapped()) : nullptr;
  if (loan == nullptr || loan->ticket != ticket) return;
  const std::uint32_t quota = asked.mapped();
  loan->ticket = 0;
  loan->answered_ms = context_.now.ms;
  if (grant) {
    take_grant(quota, *loan, *grant);
    take_thresholds(quota, *loan, *grant);
    loan->told_floor = std::max(loan->told_floor, grant->allowance);
  } else {
    take_silence(quota, *loan);
  }
  attend(quota, *loan);
  shm::announce_progress(*context_.segment.header);
}

void Loans::nudge(std::string_view name) {
  const std::optional<std::uint32_t> quota = context_.ledger_state.find(name);
  Loan* const loan = quota ? find(*quota) : nullptr;
  if (loan == nullptr) return;
  loan->urgent = true;
  if (!quotas_.extras(*quota).cut_off) loan->silent_since_ms.reset();
  loan->answered_ms = loan->silent_since_ms.value_or(loan->answered_ms);
  attend(*quota, *loan);
}

void Loans::nudge_all() {
  for (const auto& [quota, loan] : loans_) nudge(context_.ledger_state.account(quota).name);
}

bool Loans::is_settled(std::uint32_t quota) const {
  const ledger::LoanSet* account = context_.ledger_state.loan(quota);
  const auto loan = loans_.find(quota);
  if (account == nullptr || loan == loans_.end()) return true;
  return loan->second.ticket == 0 && loan->second.unsynced == 0 && !report_due_ms(quota, loan->second) &&
         account->allowance <= account->forgiven;
}

std::vector<lending::Report> Loans::reports() const {
  std::vector<lending::Report> reports;
  reports.reserve(loans_.size());
  for (const auto& [quota, loan] : loans_) {
    // Until a lower one is durable, a power loss could bring the old floor or allowance back.
    reports.push_back(report(
        quota, std::max({floor(quota), context_.ledger_state.loan(quota)->allowance, loan.told_floor})));
    reports.back().bound = lending::bound_on(quota, *context_.config, context_.ledger_state);
  }
  return reports;
}

std::vector<Loans::Row> Loans::rows() const {
  std::vector<Row> rows;
  rows.reserve(loans_.size());
  for (const auto& [quota, loan] : loans_) {
    const ledger::Account& account = context_.ledger_state.account(quota);
    const ledger::LoanSet& booked = *context_.ledger_state.loan(quota);
    rows.push_back({account.name, saturating_sub(booked.allowance, booked.earlier), account.committed,
                    saturating_sub(booked.earlier + account.used(), booked.allowance),
                    quotas_.extras(quota).cut_off});
  }
  return rows;
}

}  // namespace allot::engine
