#include "daemon/engine/changes/true_ups.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "billing/pricing/catalog.hpp"
#include "daemon/engine/changes/budget_name.hpp"
#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/engine/policy/true_up_cursors.hpp"

namespace allot::engine {
namespace {

using namespace true_up_cursor;

std::int64_t as_signed(std::uint64_t value) { return static_cast<std::int64_t>(value); }
std::int64_t above_zero(std::int64_t units) { return std::max<std::int64_t>(units, 0); }

// In whichever window the last true-up was.
std::int64_t last_value(const Cursors& cursors, const std::string& suffix) {
  const auto last =
      std::ranges::find_if(cursors, [&](const auto& each) { return each.first.ends_with(suffix); });
  return last != cursors.end() ? as_signed(last->second) : 0;
}

bool is_pooled(const config::Rule* rule) { return rule != nullptr && rule->scope == config::Scope::fleet; }

// A pool that etcd has lost lacks a retired host's true-ups. Those of a period must not come due again in a
// window that never had them, and what they refunded still stands.
Cursors with_earlier_windows(const lending::BookedTrueUps& others, const Cursors& inherited) {
  Cursors all(others.begin(), others.end());
  bool is_lost = false;
  for (const auto& cursor : inherited)
    is_lost |= billing::parse_period(cursor.first) && all.insert(cursor).second;
  for (const auto& cursor : inherited) {
    if (is_lost && cursor.first.starts_with(kRefund)) all.insert(cursor);
  }
  return all;
}

std::int64_t unbooked_lapses(Cursors& old, Cursors& inherited) {
  return as_signed(old[kLapsed] + inherited[kLapsed] - old[kLapsesBooked] - inherited[kLapsesBooked]);
}

Cursors with_lapses_booked(Cursors wanted, Cursors& old, Cursors& inherited, std::uint64_t start_ms) {
  wanted[kLapsed] = old[kLapsed];
  wanted[kLapsedBefore] = std::max(old[kLapsedBefore], start_ms);
  wanted[kLapsesBooked] = old[kLapsesBooked] + unbooked_lapses(old, inherited);
  return wanted;
}

}  // namespace

bool TrueUps::apply(const std::string& tenant, const billing::TrueUp& due) {
  const std::string pattern = budget_name(*context_.config);
  if (pattern.empty() || is_outdated(tenant, due)) return true;
  const std::string name = billing::quota_for(pattern, tenant);
  Cursors old = cursors_under(context_.ledger_state, kOwn + tenant + '/');
  Cursors inherited = cursors_under(context_.ledger_state, kInherited + tenant + '/');
  const bool was_asked = inherited.erase(kAsked) != 0;
  const auto is_due = [&] {
    return !old.empty() || !inherited.empty() || due.units != 0 || due.moved ||
           std::ranges::any_of(due.earlier, [](const auto& each) { return each.second != 0; });
  };
  const bool may_inherit = has_billing_host(*context_.config) && is_pooled(context_.rule_for(name).get());
  const bool must_know = is_due() || (may_inherit && due.has_usage && !was_asked);
  if (!must_know && !(may_inherit && context_.ledger_state.find(name))) return true;
  const Registry::Opened opened = registry_.open(name);
  if (opened.code != shm::ResultCode::ok) return true;
  if (windows_.awaits_refund_lapse(name, quotas_.rule(opened.quota))) {
    context_.awaited_reviews.insert(tenant);
    return false;
  }
  const Budget budget = budget_of(tenant, opened.quota);
  if (!budget.is_pooled && context_.ledger_state.cursor(refund_window_cursor(name)) != 0) {
    forget_refund(tenant);
    context_.recorder.record(ledger::CursorSet{refund_window_cursor(name), 0});
  }
  if (may_inherit) {
    const lending::BookedTrueUps* const others = allowances_.others_true_ups(budget.quota);
    if (others == nullptr) return !must_know;
    inherited = with_earlier_windows(*others, budget.is_long ? Cursors() : inherited);
    Cursors stored = inherited;
    stored[kAsked] = was_asked || due.has_usage ? 1 : 0;
    replace_cursors(context_, kInherited + tenant + '/', std::move(stored));
  }
  if (!is_due() && !(may_inherit && quotas_.extras(budget.quota).refunded != 0)) return true;
  allowances_.report_atomically(budget.quota, [&] {
    if (!has_period_as_window(budget, due)) {
      book_in_other_window(budget, std::move(old), std::move(inherited), due);
    } else if (budget.window_end_wall_ms == due.period_end_ms) {  // or the period has only just ended
      book_in_period(budget, std::move(old), std::move(inherited), due);
    }
  });
  return true;
}

TrueUps::Budget TrueUps::budget_of(const std::string& tenant, std::uint32_t quota) const {
  const config::Rule& rule = *quotas_.rule(quota);
  return {.tenant = tenant,
          .name = context_.ledger_state.account(quota).name,
          .window_start_wall_ms = rule.window ? rule.window->start_of(context_.wall(context_.now.ms)) : 0,
          .window_end_wall_ms = rule.window ? rule.window->end_after(context_.wall(context_.now.ms)) : 0,
          .quota = quota,
          .is_long = !rule.window || rule.window->unit == config::Window::Unit::year,
          .is_pooled = is_pooled(&rule)};
}

bool TrueUps::has_period_as_window(const Budget& budget, const billing::TrueUp& due) const {
  const std::optional<config::Window>& window = quotas_.rule(budget.quota)->window;
  return window && window->unit == config::Window::Unit::month &&
         window->end_after(due.period_end_ms - 1) == due.period_end_ms;
}

// Billing looks at the tenant again once it has the new prices or calendar.
bool TrueUps::is_outdated(const std::string& tenant, const billing::TrueUp& due) const {
  const ledger::TenantPtr known = context_.ledger_state.tenants().find(tenant);
  return due.prices_ms < context_.config->metering.price_changes.last_ms ||
         (known && std::cmp_less(due.calendar_changes,
                                 std::ranges::count_if(known->changes, ledger::changes_calendar)));
}

void TrueUps::book_in_period(const Budget& budget, Cursors old, Cursors inherited,
                             const billing::TrueUp& due) {
  const auto here = [&](std::int64_t all) { return budget.is_pooled ? above_zero(all) : all; };
  // A reload may have changed the window. What a period's true-ups did to a pool's refund is on no counter.
  const auto on_counter = [&](Cursors& cursors, std::int64_t in_all) {
    const std::int64_t of_period = as_signed(cursors[billing::to_text(due.period)]);
    return as_signed(cursors[due.window + kUnits]) +
           (budget.is_pooled ? above_zero(std::min(of_period, in_all)) : of_period);
  };
  const std::int64_t elsewhere = on_counter(inherited, as_signed(inherited[lending::kAllTrueUps]));
  const std::int64_t units = due.units - elsewhere;
  const std::int64_t last = last_value(old, kUnits);
  const std::int64_t last_taken_off = last_value(old, kTakenOff);
  const std::int64_t taken_off = as_signed(old[due.window + kTakenOff]);
  std::int64_t before = on_counter(old, own_total(budget.tenant));
  const std::int64_t carried =
      (due.moved ? due.moved->charged_before_window : 0) - as_signed(inherited[due.window + kCarried]);
  // The quotas above have windows of their own, and have had this usage already.
  std::int64_t own = carried - as_signed(old[due.window + kCarried]);
  // The pool will refund all of the period's falls, so those that an earlier window has had are charged.
  if (budget.is_pooled && old[kSince] != 0) {
    const std::string period = billing::to_text(due.period);
    const std::int64_t booked = as_signed(old[period] + inherited[period] + inherited[due.window + kUnits]);
    own +=
        above_zero(elsewhere - booked - outstanding_refund(old, inherited) + unbooked_lapses(old, inherited));
  }
  if (due.moved && old[kCalendar] != due.calendar_changes + 1) {
    // A window that was truncated may have kept all that the last had taken off, and none of its rises. Any
    // excess lapses below.
    const std::int64_t in_window = before - (due.moved->window_is_truncated ? last_taken_off - taken_off : 0);
    // What this usage was given back in its old period is not given again.
    before = here(std::min(units, above_zero(last)));
    own += before - in_window;
  }
  const std::int64_t change = here(units) - before;
  // A fall comes last, since it stops at zero.
  if (own > 0) charge(budget, own, Adjustments::Levels::own);
  charge(budget, change, Adjustments::Levels::path);
  if (own < 0) charge(budget, own, Adjustments::Levels::own);
  Cursors wanted{{due.window + kUnits, here(units)},
                 {due.window + kCarried, carried},
                 {due.window + kTakenOff, taken_off + above_zero(-own) + above_zero(-change)},
                 {kCalendar, due.calendar_changes + 1}};
  if (budget.is_pooled)
    wanted = with_lapses_booked(std::move(wanted), old, inherited, budget.window_start_wall_ms);
  replace_cursors(context_, kOwn + budget.tenant + '/', std::move(wanted));

  // All that billing knows to have been charged, but for what this period costs.
  const std::int64_t outside_window =
      due.moved ? above_zero(due.moved->charged_in_other_periods + total(budget.tenant) - due.units) : 0;
  if (budget.is_pooled) return set_refund(budget, above_zero(-units), outside_window);
  if (outside_window != 0) adjustments_.lapse_up_to(budget.quota, outside_window, due.cost);
}

// The window is given each change in the periods that it reaches into, as the change comes.
void TrueUps::book_in_other_window(const Budget& budget, Cursors old, Cursors inherited,
                                   const billing::TrueUp& due) {
  std::map<billing::Period, std::int64_t> periods = due.earlier;
  periods[due.period] = due.units - as_signed(inherited[due.window + kUnits]);
  periods[due.period + 1] = 0;  // a new calendar may have taken its usage back into this one
  for (auto& [period, units] : periods) units -= as_signed(inherited[billing::to_text(period)]);
  const bool is_first = old.empty();
  // After a reload has changed the window, what was booked for earlier periods is not known.
  const billing::Period since = is_first           ? periods.begin()->first
                                : old[kSince] != 0 ? billing::Period() + as_signed(old[kSince])
                                                   : due.period;
  Cursors wanted{{kSince, periods.begin()->first - billing::Period()}, {kCalendar, due.calendar_changes + 1}};
  std::int64_t change = -as_signed(old[due.window + kUnits]);
  for (const auto& [period, units] : periods) {
    const std::string name = billing::to_text(period);
    wanted[name] = units;
    if (period >= std::min(since, due.period)) change += units - as_signed(old[name]);
  }
  // A new calendar regroups usage. The sum says what that changes only if the window has all of the periods.
  const std::string before_first = billing::to_text(periods.begin()->first - 1);
  const bool has_all = budget.is_long && old[before_first] + inherited[before_first] == 0;
  const bool has_new_calendar = !is_first && old[kCalendar] != due.calendar_changes + 1;
  if (has_new_calendar && !has_all) change = 0;
  if (budget.is_pooled) {
    wanted = with_lapses_booked(std::move(wanted), old, inherited, budget.window_start_wall_ms);
    change += unbooked_lapses(old, inherited);
    std::int64_t refund = outstanding_refund(old, inherited);
    // A rise first cancels the refund, and a fall first cancels this host's rises.
    const std::int64_t here = change > 0 ? above_zero(change - above_zero(refund))
                                         : std::max(change, -above_zero(own_total(budget.tenant)));
    refund += charge(budget, here, Adjustments::Levels::path) - change;
    // A volume tier can give back what was charged in windows that are over.
    refund = std::clamp<std::int64_t>(refund, 0, due.charged_in_window.value_or(INT64_MAX));
    wanted[absl::StrCat(kRefund, budget.window_end_wall_ms)] = refund;
    for (const auto& [name, value] : inherited) {
      if (name.starts_with(kRefund)) wanted[name] -= value;
    }
    set_refund(budget, refund, 0);
  } else {
    charge(budget, change, Adjustments::Levels::path);
  }
  replace_cursors(context_, kOwn + budget.tenant + '/', std::move(wanted));
}

// Of windows that have not ended, though a new time zone or a reload may have given them other ends.
std::int64_t TrueUps::outstanding_refund(Cursors all, const Cursors& inherited) const {
  for (const auto& [name, value] : inherited) all[name] += value;
  std::int64_t refund = 0;
  for (const auto& [name, value] : all) {
    std::int64_t end_ms = 0;
    if (!name.starts_with(kRefund) || !absl::SimpleAtoi(name.substr(kRefund.size()), &end_ms)) continue;
    if (end_ms == 0 || end_ms > context_.wall(context_.now.ms)) refund += as_signed(value);
  }
  return refund;
}

std::int64_t TrueUps::charge(const Budget& budget, std::int64_t units, Adjustments::Levels levels) {
  if (units == 0) return 0;
  const ledger::Account& account = context_.ledger_state.account(budget.quota);
  const std::uint64_t spent_before = account.ever_spent();
  const std::int64_t room = as_signed(saturating_sub(shm::kMaxAmount, account.used()));
  adjustments_.adjust(
      {.quota = budget.quota, .change = std::min(units, room), .cause = ledger::AdjustmentCause::true_up},
      levels);
  const std::int64_t made = as_signed(account.ever_spent() - spent_before);
  context_.recorder.record(
      ledger::CursorSet{kOwn + budget.tenant, static_cast<std::uint64_t>(own_total(budget.tenant) + made)});
  return made;
}

// Even one of zero, since it replaces whatever the pool has.
void TrueUps::set_refund(const Budget& budget, std::int64_t units, std::int64_t outside_window) {
  const std::string end = std::to_string(budget.window_end_wall_ms);
  const Cursors wanted{{end, units + 1}, {end + kOutsideWindow, outside_window}};
  const std::uint32_t rule = context_.ledger_state.account(budget.quota).window_rule;
  if (const std::string cursor = refund_window_cursor(budget.name);
      context_.ledger_state.cursor(cursor) != rule)
    context_.recorder.record(ledger::CursorSet{cursor, rule});
  allowances_.on_refund(budget.quota, replace_cursors(context_, refund_cursors(budget.name), wanted));
}

// A later period with the same end may no longer have the usage.
void TrueUps::on_new_calendar(const std::string& tenant) {
  if (context_.ledger_state.cursor(kOwn + tenant + '/' + kSince) == 0) forget_refund(tenant);
}

void TrueUps::forget_refund(const std::string& tenant) {
  if (const std::string pattern = budget_name(*context_.config); !pattern.empty())
    replace_cursors(context_, refund_cursors(billing::quota_for(pattern, tenant)), {});
}

void TrueUps::give_up(const std::string& tenant) {
  forget_refund(tenant);
  replace_cursors(context_, kInherited + tenant + '/', {});
  const std::string pattern = budget_name(*context_.config);
  if (pattern.empty()) return;
  // Only this ledger knows which refunds a new window leaves behind, of those that this host made.
  const std::string name = billing::quota_for(pattern, tenant);
  if (windows_.awaits_refund_lapse(name, context_.rule_for(name).get())) registry_.open(name);
  if (context_.ledger_state.cursor(kOwn + tenant + '/' + kLapsed) != 0) allowances_.nudge(name);
}

std::int64_t TrueUps::own_total(const std::string& tenant) const {
  return as_signed(context_.ledger_state.cursor(kOwn + tenant));
}

std::int64_t TrueUps::total(const std::string& tenant) const {
  return own_total(tenant) +
         as_signed(context_.ledger_state.cursor(kInherited + tenant + '/' + lending::kAllTrueUps));
}

}  // namespace allot::engine
