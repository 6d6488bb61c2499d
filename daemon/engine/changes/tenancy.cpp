#include "daemon/engine/changes/tenancy.hpp"

#include <fmt/core.h>

#include "base/text/printable.hpp"
#include "daemon/engine/changes/budget_name.hpp"
#include "daemon/engine/state/cursors.hpp"

namespace allot::engine {

void Tenancy::apply(const ledger::TenantChanged& change) {
  {
    const ledger::TenantPtr known = context_.ledger_state.tenants().find(change.tenant);
    const std::size_t count = known ? known->changes.size() : 0;
    if (change.number > count || (change.number < count && known->changes[change.number] == change)) return;
  }
  if (ledger::changes_calendar(change)) true_ups_.on_new_calendar(change.tenant);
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

void Tenancy::set_tiers(const std::string& tenant, const std::string& period,
                        const std::map<std::string, std::uint64_t>& reached) {
  Cursors cursors;
  for (const auto& [key, quantity] : reached) cursors[period + key] = quantity;
  if (!replace_cursors(context_, tier_cursors(tenant), cursors)) return;
  for (const std::uint32_t quota : quotas_.of_tenant(tenant)) {
    if (quotas_.price(quota) != nullptr) refresh(quota);
  }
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
