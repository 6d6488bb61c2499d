#include "daemon/engine/changes/tenancy.hpp"

#include <fmt/core.h>

#include "base/text/printable.hpp"
#include "daemon/engine/changes/budget_name.hpp"
#include "daemon/engine/policy/budget_cursors.hpp"

namespace allot::engine {
namespace {

// With a tenant, and then with a slash and a period. The values are signed.
const std::string kTrueUps = "true_up/";
// With a tenant: the `calendar_changes` of its last true-up.
const std::string kCalendars = "true_up_calendar/";

}  // namespace

void Tenancy::apply(const ledger::TenantChanged& change) {
  {
    const ledger::TenantPtr known = context_.ledger_state.tenants().find(change.tenant);
    const std::size_t count = known ? known->changes.size() : 0;
    if (change.number > count || (change.number < count && known->changes[change.number] == change)) return;
  }
  // A later window with the same end may no longer have the usage.
  if (const std::string budget = budget_name(*context_.config);
      !budget.empty() && ledger::changes_calendar(change))
    set_refund(billing::quota_for(budget, change.tenant), 0, 0);
  refresh(change.tenant, [&] { context_.recorder.record(change); });
  if (std::exchange(is_announcing_, true)) return;
  // A plan may have a name that clients have been told is unknown.
  context_.recorder.after_write([this] {
    is_announcing_ = false;
    context_.segment.header->config_version.add(1);
  });
}

void Tenancy::apply(const ledger::BalanceSet& balance) {
  if (const ledger::TenantPtr known = context_.ledger_state.tenants().find(balance.tenant);
      !known || known->balance.sequence >= balance.sequence)
    return;
  refresh(balance.tenant, [&] { context_.recorder.record(balance); });
}

void Tenancy::refresh(const std::string& tenant, const std::function<void()>& change) {
  const std::vector<std::uint32_t> quotas = quotas_.of_tenant(tenant);
  for (const std::uint32_t quota : quotas) thresholds_.look(quota);
  change();
  for (const std::uint32_t quota : quotas) refresh(quota);
  context_.recorder.end_frame_if_large();
}

void Tenancy::refresh(std::uint32_t quota) {
  quotas_.resolve(quota);
  registry_.adopt(quota);
  // Nobody is to be refused on what the lender said under the old terms.
  if (Quotas::Extras extras = quotas_.extras(quota); std::exchange(extras.sure_until_ms, 0) != 0)
    quotas_.set_extras(quota, extras);
  quotas_.publish(quota);
  allowances_.nudge(context_.ledger_state.account(quota).name);
  refreshed_.push_back(quota);
}

void Tenancy::run() {
  constexpr unsigned kTenantsAtOnce = 1024;
  for (unsigned count = 0; count < kTenantsAtOnce; ++count) {
    const std::optional<std::uint32_t> quota = quotas_.next_outdated();
    if (!quota) return;
    const ledger::Account& account = context_.ledger_state.account(*quota);
    if (account.is_price()) {
      refresh(*quota);
    } else {
      refresh(std::string(context_.config->metering.rules->tenant_of(account.name)), [] {});
    }
  }
}

void Tenancy::true_up(const std::string& tenant, const std::optional<billing::TrueUp>& due) {
  const billing::Catalog* const catalog = context_.config->metering.catalog.get();
  if (catalog == nullptr || catalog->budget.empty()) return;
  // Calls are charged by new prices a moment before billing has them, and it then looks at every tenant.
  if (due && due->prices_ms < context_.config->metering.price_changes.last_ms) return;
  const std::string name = billing::quota_for(catalog->budget, tenant);
  // What other hosts were charged can come back only through their pool, whose window must have all of it.
  const std::shared_ptr<const config::Rule> rule = context_.rule_for(name);
  const bool by_pool = due && !due->has_moved_usage && rule && rule->scope == config::Scope::fleet &&
                       rule->window && rule->window->unit == config::Window::Unit::month &&
                       rule->window->end_after(due->period_end_ms - 1) == due->period_end_ms;
  set_refund(name, due ? due->period_end_ms : 0, by_pool ? std::max<std::int64_t>(-due->units, 0) : 0);
  if (due)
    charge_difference(tenant, name, *due, by_pool ? std::max<std::int64_t>(due->units, 0) : due->units);
}

// A refund that has fallen to zero stays, since the pool must hear of that. A host that no longer bills the
// tenant has no period, and says nothing more.
void Tenancy::set_refund(const std::string& budget, std::int64_t period_end_ms, std::uint64_t units) {
  const std::string cursor = refund_cursor(budget, period_end_ms);
  forget_others(refund_cursors(budget), cursor);
  const std::uint64_t before = context_.ledger_state.cursor(cursor);
  if (std::max<std::uint64_t>(before, 1) == units + 1) return;
  if (registry_.open(budget).code != shm::ResultCode::ok) return;
  context_.recorder.record(ledger::CursorSet{cursor, units + 1});
  allowances_.nudge(budget);
}

void Tenancy::charge_difference(const std::string& tenant, const std::string& name,
                                const billing::TrueUp& due, std::int64_t units) {
  const std::string all = kTrueUps + tenant + '/';
  const std::string cursor = all + due.period;
  auto before = static_cast<std::int64_t>(context_.ledger_state.cursor(cursor));
  const auto last = context_.ledger_state.cursors().lower_bound(all);
  const bool has_last = last != context_.ledger_state.cursors().end() && last->first.starts_with(all);
  const bool has_new_calendar = context_.ledger_state.cursor(kCalendars + tenant) != due.calendar_changes &&
                                (has_last || due.has_moved_usage);
  // A new calendar moves usage between periods, but what it was given back stays in the window that it went
  // to.
  if (has_new_calendar) {
    const auto charged = std::max<std::int64_t>(has_last ? static_cast<std::int64_t>(last->second) : 0, 0);
    before = due.has_moved_usage ? std::min(units, charged) : 0;
  }
  if (units == before && !has_new_calendar) return;
  const Registry::Opened budget = registry_.open(name);
  if (budget.code != shm::ResultCode::ok) return;
  const ledger::Account& account = context_.ledger_state.account(budget.quota);
  const std::uint64_t spent_before = account.ever_spent();
  const auto room = static_cast<std::int64_t>(saturating_sub(shm::kMaxAmount, account.used()));
  adjustments_.adjust({.quota = budget.quota,
                       .change = std::min(units - before, room),
                       .cause = ledger::AdjustmentCause::true_up});
  // A window that has turned may have less to take back.
  const std::uint64_t made = account.ever_spent() - spent_before;
  context_.recorder.record(ledger::CursorSet{cursor, static_cast<std::uint64_t>(units)});
  context_.recorder.record(
      ledger::CursorSet{kTrueUps + tenant, context_.ledger_state.cursor(kTrueUps + tenant) + made});
  if (context_.ledger_state.cursor(kCalendars + tenant) != due.calendar_changes)
    context_.recorder.record(ledger::CursorSet{kCalendars + tenant, due.calendar_changes});
  forget_others(all, cursor);
}

std::int64_t Tenancy::trued_up(const std::string& tenant) const {
  return static_cast<std::int64_t>(context_.ledger_state.cursor(kTrueUps + tenant));
}

void Tenancy::set_tiers(const std::string& tenant, const std::string& period,
                        const std::map<std::string, std::uint64_t>& reached) {
  const std::string prefix = tier_cursors(tenant, period);
  for (const auto& [key, quantity] : reached) {
    if (context_.ledger_state.cursor(prefix + key) != quantity)
      context_.recorder.record(ledger::CursorSet{prefix + key, quantity});
  }
  forget_others(tier_cursors(tenant), prefix);
  for (const std::uint32_t quota : quotas_.of_tenant(tenant)) {
    if (quotas_.price(quota) != nullptr) refresh(quota);
  }
}

void Tenancy::forget_others(const std::string& all, const std::string& kept) {
  const auto& cursors = context_.ledger_state.cursors();
  std::vector<std::string> names;
  for (auto next = cursors.lower_bound(all); next != cursors.end() && next->first.starts_with(all); ++next) {
    if (!next->first.starts_with(kept)) names.push_back(next->first);
  }
  for (std::string& name : names) context_.recorder.record(ledger::CursorSet{std::move(name), 0});
}

std::optional<std::string> Tenancy::objection_to(const config::Config& config) const {
  if (auto problem = objection_to_budget_name(context_, config)) return problem;
  // A fleet's plans are not this host's to keep, and the tenants of one that it cannot use are refused.
  if (config.fleet) return std::nullopt;
  static const billing::Catalog kNoPlans;
  const billing::Catalog& catalog = config.metering.catalog ? *config.metering.catalog : kNoPlans;
  const billing::Catalog* const old =
      context_.config.get() != &config ? context_.config->metering.catalog.get() : nullptr;
  const auto stays = [&](const auto& plan) { return catalog.plans.contains(plan.first); };
  if (old != nullptr && std::ranges::all_of(old->plans, stays)) return std::nullopt;
  const absl::Time now = absl::FromUnixMillis(context_.wall(context_.now.ms));
  for (const ledger::TenantPtr& tenant : context_.ledger_state.tenants().page()) {
    for (const ledger::TenantChanged& change : tenant->changes) {
      if (change.action != ledger::TenantAction::set || change.name.empty() ||
          catalog.plans.contains(change.name))
        continue;
      const std::int64_t today =
          billing::day_number(catalog.calendar_of(tenant->name(), tenant.get()).day_at(now));
      if (tenant->plan_on(std::max(today, change.day)) != &change) continue;
      return fmt::format(
          "there is no [[plan]] named {}, but the tenant {} is on it; keep the plan until its tenants have "
          "moved",
          text::quote(change.name), text::quote(tenant->name()));
    }
  }
  return std::nullopt;
}

}  // namespace allot::engine
