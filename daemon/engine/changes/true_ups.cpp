#include "daemon/engine/changes/true_ups.hpp"

#include "billing/pricing/catalog.hpp"
#include "daemon/engine/changes/budget_name.hpp"
#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/engine/state/cursors.hpp"

namespace allot::engine {
namespace {

// With a tenant, its total. With a slash too, the three below, of which the first two follow a window's name.
// The values are signed.
const std::string kTrueUps = "true_up/";
const std::string kUnits = "/units";
const std::string kCarried = "/carried";   // the `charged_before_window` that the counter has been given
const std::string kCalendar = "calendar";  // the `calendar_changes` of the last that had moved usage

std::int64_t as_signed(std::uint64_t value) { return static_cast<std::int64_t>(value); }
std::int64_t above_zero(std::int64_t units) { return std::max<std::int64_t>(units, 0); }

// In whichever window the last true-up was.
std::int64_t last_units(const Cursors& cursors) {
  const auto last =
      std::ranges::find_if(cursors, [](const auto& each) { return each.first.ends_with(kUnits); });
  return last != cursors.end() ? as_signed(last->second) : 0;
}

}  // namespace

void TrueUps::apply(const std::string& tenant, const billing::TrueUp& due) {
  const std::string pattern = budget_name(*context_.config);
  if (pattern.empty() || is_outdated(tenant, due)) return;
  if (due.units == 0 && !due.moved && cursors_under(context_, kTrueUps + tenant + '/').empty()) return;
  const std::string name = billing::quota_for(pattern, tenant);
  const Registry::Opened opened = registry_.open(name);
  if (opened.code != shm::ResultCode::ok) return;
  const std::shared_ptr<const config::Rule> rule = context_.rule_for(name);
  const std::int64_t end_ms = rule->window ? rule->window->end_after(context_.wall(context_.now.ms)) : 0;
  const bool follows_periods =
      end_ms == due.period_end_ms && rule->window->unit == config::Window::Unit::month;
  book(tenant, {name, end_ms, follows_periods, rule->scope == config::Scope::fleet}, opened.quota, due);
}

// Billing looks at the tenant again once it has the new prices, calendar or period.
bool TrueUps::is_outdated(const std::string& tenant, const billing::TrueUp& due) const {
  const ledger::TenantPtr known = context_.ledger_state.tenants().find(tenant);
  return due.prices_ms < context_.config->metering.price_changes.last_ms ||
         due.period_end_ms <= context_.wall(context_.now.ms) ||
         (known && std::cmp_less(due.calendar_changes,
                                 std::ranges::count_if(known->changes, ledger::changes_calendar)));
}

void TrueUps::book(const std::string& tenant, const Budget& budget, std::uint32_t quota,
                   const billing::TrueUp& due) {
  const auto here = [&](std::int64_t units) { return budget.is_pooled ? above_zero(units) : units; };
  Cursors old = cursors_under(context_, kTrueUps + tenant + '/');
  const std::int64_t last = last_units(old);
  std::int64_t before = as_signed(old[due.window + kUnits]);
  const bool is_moved = due.moved && budget.follows_periods;
  const std::int64_t carried = is_moved ? due.moved->charged_before_window : 0;
  // The quotas above have windows of their own, and have had this usage already.
  std::int64_t own = carried - as_signed(old[due.window + kCarried]);
  if (due.moved && old[kCalendar] != due.calendar_changes) {
    // A cut left an unknown part of the earlier true-ups. This errs high, and the excess lapses below.
    const std::int64_t in_window =
        before == 0 && due.moved->window_is_cut ? std::min<std::int64_t>(last, 0) : before;
    // What this usage was given back in its old period is not given again.
    before = std::min(due.units, above_zero(last));
    if (is_moved) own += here(before) - here(in_window);
  }

  std::int64_t change = here(due.units) - here(before);
  std::int64_t refund = above_zero(-due.units);
  if (budget.is_pooled && !budget.follows_periods) {
    const std::uint64_t stored =
        context_.ledger_state.cursor(refund_cursor(budget.name, budget.window_end_wall_ms));
    refund += as_signed(saturating_sub(stored, 1)) - above_zero(-before);
    change += above_zero(-refund);
    refund = std::clamp<std::int64_t>(refund, 0, due.most_refund);
  }
  // A fall comes last, since it stops at zero.
  if (own > 0) charge(tenant, quota, own, Adjustments::Levels::own);
  charge(tenant, quota, change, Adjustments::Levels::path);
  if (own < 0) charge(tenant, quota, own, Adjustments::Levels::own);
  replace_cursors(context_, kTrueUps + tenant + '/',
                  {{due.window + kUnits, due.units},
                   {due.window + kCarried, carried},
                   {kCalendar, due.moved ? due.calendar_changes : 0}});

  // All that billing knows to have been charged, but for what this period costs.
  const std::int64_t outside_window =
      is_moved ? above_zero(due.moved->charged_in_other_periods + total(tenant) - due.units) : 0;
  if (budget.is_pooled) return set_refund(budget, refund, outside_window);
  if (outside_window != 0) adjustments_.lapse_up_to(quota, outside_window, due.cost);
}

void TrueUps::charge(const std::string& tenant, std::uint32_t quota, std::int64_t units,
                     Adjustments::Levels levels) {
  if (units == 0) return;
  const ledger::Account& account = context_.ledger_state.account(quota);
  const std::uint64_t spent_before = account.ever_spent();
  const std::int64_t room = as_signed(saturating_sub(shm::kMaxAmount, account.used()));
  adjustments_.adjust(
      {.quota = quota, .change = std::min(units, room), .cause = ledger::AdjustmentCause::true_up}, levels);
  // A window that has turned may have less to take back.
  const std::uint64_t made = account.ever_spent() - spent_before;
  context_.recorder.record(
      ledger::CursorSet{kTrueUps + tenant, context_.ledger_state.cursor(kTrueUps + tenant) + made});
}

// A refund that has fallen to zero stays, since the pool must hear of that.
void TrueUps::set_refund(const Budget& budget, std::int64_t units, std::int64_t outside_window) {
  const std::string end = std::to_string(budget.window_end_wall_ms);
  const bool is_news =
      units != 0 || outside_window != 0 ||
      context_.ledger_state.cursor(refund_cursor(budget.name, budget.window_end_wall_ms)) != 0;
  const Cursors wanted{{end, is_news ? units + 1 : 0}, {end + kOutsideWindow, outside_window}};
  if (replace_cursors(context_, refund_cursors(budget.name), wanted)) allowances_.nudge(budget.name);
}

void TrueUps::forget_refund(const std::string& tenant) {
  if (const std::string pattern = budget_name(*context_.config); !pattern.empty())
    replace_cursors(context_, refund_cursors(billing::quota_for(pattern, tenant)), {});
}

std::int64_t TrueUps::total(const std::string& tenant) const {
  return as_signed(context_.ledger_state.cursor(kTrueUps + tenant));
}

}  // namespace allot::engine
