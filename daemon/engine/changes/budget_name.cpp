#include "daemon/engine/changes/budget_name.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "billing/pricing/catalog.hpp"

namespace allot::engine {
namespace {

// With the name. There is at most one.
const std::string kBudgetName = "budget_name/";

std::string recorded_name(const Context& context) {
  const auto& cursors = context.ledger_state.cursors();
  const auto found = cursors.lower_bound(kBudgetName);
  if (found == cursors.end() || !found->first.starts_with(kBudgetName)) return "";
  return found->first.substr(kBudgetName.size());
}

bool is_or_will_be_prepaid(const billing::Catalog& catalog, const ledger::Tenant& tenant, absl::Time now) {
  const std::int64_t today = billing::day_number(catalog.calendar_of(tenant.name(), &tenant).day_at(now));
  return std::ranges::any_of(tenant.changes, [&](const ledger::TenantChanged& change) {
    const billing::Plan* const plan = catalog.plan_of(tenant.plan_on(std::max(today, change.day)));
    return plan != nullptr && plan->prepaid;
  });
}

bool has_spent_an_allowance(const ledger::LedgerState& ledger_state, const std::string& budget) {
  for (std::uint32_t quota = 0; quota < ledger_state.accounts().size(); ++quota) {
    const ledger::Account& account = ledger_state.account(quota);
    const ledger::AllowanceSet* const allowance = ledger_state.allowance(quota);
    if (allowance != nullptr && allowance->sequence != 0 && account.ever_spent() != 0 &&
        billing::tenant_in(budget, account.name))
      return true;
  }
  return false;
}

// By each tenant's budget in the config: all that it has ever spent under the recorded name, if that differs.
std::map<std::string, std::uint64_t> spending_to_carry(const Context& context, const config::Config& config) {
  if (!renames_budget(context, config)) return {};
  const std::string name = budget_name(config);
  const std::string old = recorded_name(context);
  std::map<std::string, std::uint64_t> spending;
  for (const ledger::Account& account : context.ledger_state.accounts()) {
    const std::optional<std::string_view> tenant = billing::tenant_in(old, account.name);
    if (tenant && account.ever_spent() != 0 && account.name == billing::quota_for(old, *tenant))
      spending.emplace(billing::quota_for(name, *tenant), account.ever_spent());
  }
  return spending;
}

}  // namespace

std::string budget_name(const config::Config& config) {
  return config.metering.catalog ? config.metering.catalog->budget : "";
}

bool renames_budget(const Context& context, const config::Config& config) {
  const std::string name = budget_name(config);
  const std::string old = recorded_name(context);
  return !name.empty() && !old.empty() && name != old;
}

bool has_budget_name(const Context& context, std::string_view quota) {
  const std::string name = recorded_name(context);
  return !name.empty() && billing::tenant_in(name, quota);
}

std::vector<std::string> budgets_to_carry(const Context& context, const config::Config& config) {
  std::vector<std::string> budgets;
  for (const auto& [budget, spent] : spending_to_carry(context, config)) budgets.push_back(budget);
  return budgets;
}

void record_budget_name(Context& context, Quotas& quotas, Registry& registry) {
  const std::string name = budget_name(*context.config);
  const std::string old = recorded_name(context);
  if (name.empty() || name == old) return;
  for (const auto& [renamed, spent] : spending_to_carry(context, *context.config)) {
    const Registry::Opened budget = registry.open(renamed);
    if (budget.code == shm::ResultCode::no_record) {
      throw std::runtime_error(
          fmt::format("the segment has no room for the renamed budget {}; make room, or keep the name {}",
                      text::quote(renamed), text::quote(old)));
    }
    if (budget.code != shm::ResultCode::ok) {
      spdlog::error("cannot open the budget {}, so it lacks what the old one had spent",
                    text::quote(renamed));
      continue;
    }
    const ledger::Account& account = context.ledger_state.account(budget.quota);
    if (spent > account.ever_spent())
      context.recorder.record(ledger::LapsedRestored{budget.quota, spent - account.committed});
    quotas.publish(budget.quota);
    context.recorder.end_frame_if_large();
  }
  if (!old.empty()) context.recorder.record(ledger::CursorSet{kBudgetName + old, 0});
  context.recorder.record(ledger::CursorSet{kBudgetName + name, 1});
}

std::optional<std::string> objection_to_budget_name(const Context& context, const config::Config& config) {
  if (!renames_budget(context, config)) return std::nullopt;
  const std::string old = recorded_name(context);
  if (config.fleet) {
    if (context.config.get() != &config)
      return fmt::format("a reload cannot rename the budget {}, since a fleet counts spending under its name",
                         text::quote(old));
    // The name in etcd stands, so a host that was lent nothing under another must be able to take that one.
    if (!has_spent_an_allowance(context.ledger_state, old)) return std::nullopt;
    return fmt::format("`budget` in [billing] must stay {}, since the fleet counts spending under that name",
                       text::quote(old));
  }
  const absl::Time now = absl::FromUnixMillis(context.wall(context.now.ms));
  for (const ledger::TenantPtr& tenant : context.ledger_state.tenants().page()) {
    if (!is_or_will_be_prepaid(*config.metering.catalog, *tenant, now)) continue;
    return fmt::format(
        "`budget` in [billing] must stay {}, since the tenant {} is prepaid and its spending is counted "
        "under that name",
        text::quote(old), text::quote(tenant->name()));
  }
  return std::nullopt;
}

}  // namespace allot::engine
