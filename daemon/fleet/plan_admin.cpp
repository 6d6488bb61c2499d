#include "daemon/fleet/plan_admin.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/fleet/plans.hpp"

namespace allot::fleet {
namespace {

// The sequence is the time, so that this also wins over earlier terms that etcd has lost and a host still
// has.
void replace_plan(Etcd& etcd, const Keys& keys, const std::string& name, const config::FleetPlan& known,
                  config::FleetPlan plan, std::int64_t wall_ms) {
  const KeyValue item = etcd.run(Transaction().get(keys.plan(name))).steps.at(0).item();
  const auto stored = decode_if_readable<PlanRecord>(item.value);
  plan.sequence = std::max(known.sequence + 1, static_cast<std::uint64_t>(wall_ms));
  Transaction write;
  write.if_revision(keys.plan(name), item.revision).put(keys.plan(name), encode(PlanRecord{plan}));
  if ((stored && stored->plan.sequence > known.sequence) || !etcd.run(write).succeeded)
    throw server::Refused("busy",
                          fmt::format("another host has just changed the plan {}", text::quote(name)));
}

// From etcd, as this host's copy may lack a change that another has just made.
void for_each_tenant(Etcd& etcd, const Keys& keys, const std::function<void(const ledger::Tenant&)>& visit) {
  ledger::Tenant tenant;
  etcd.for_each(keys.tenants(), [&](const KeyValue& item) {
    if (item.key.ends_with("/balance")) return;
    ledger::TenantChanged change = decode<ChangeRecord>(item.value, item.key).change;
    if (!tenant.changes.empty() && tenant.name() != change.tenant) visit(std::exchange(tenant, {}));
    tenant.changes.push_back(std::move(change));
  });
  if (!tenant.changes.empty()) visit(tenant);
}

}  // namespace

Json apply_plans(Etcd& etcd, const Keys& keys, const config::Config& config, std::int64_t wall_ms,
                 bool dry_run) {
  Json changes = Json::array();
  for (const auto& [name, known] : config.fleet_plans) {
    const auto own = config.file->plans.find(name);
    if (own == config.file->plans.end() || known == config::FleetPlan{known.sequence, own->second.terms})
      continue;
    changes.push_back({{"quota", plan_label(name)},
                       {"from", known.removed ? Json() : Json(describe_plan(config, name))},
                       {"to", own->second.words}});
    if (dry_run) continue;
    replace_plan(etcd, keys, name, known, {.terms = own->second.terms}, wall_ms);
    spdlog::info("the fleet's plan {} is now {}", text::quote(name), own->second.words);
  }
  return changes;
}

void remove_plan(Etcd& etcd, const Keys& keys, const config::Config& config, const std::string& name,
                 std::int64_t wall_ms) {
  const auto found = config.fleet_plans.find(name);
  if (found == config.fleet_plans.end())
    throw server::Refused("invalid", "the fleet has no plan " + text::quote(name));
  const config::FleetPlan& known = found->second;
  if (!known.unreadable.empty()) throw server::Refused("invalid", known.unreadable);
  if (known.removed) return;
  if (etcd.run(Transaction().get(keys.recovering())).steps.at(0).item())
    throw server::Refused("unavailable",
                          "the fleet is recovering from a loss in etcd; try again in a few seconds");
  const billing::Catalog catalog = config.metering.catalog ? *config.metering.catalog : billing::Catalog();
  for_each_tenant(etcd, keys, [&](const ledger::Tenant& tenant) {
    const std::int64_t today = billing::day_number(
        catalog.calendar_of(tenant.name(), &tenant).day_at(absl::FromUnixMillis(wall_ms)));
    for (const ledger::TenantChanged& change : tenant.changes) {
      if (change.name != name || tenant.plan_on(std::max(today, change.day)) != &change) continue;
      throw server::Refused("invalid",
                            fmt::format("the tenant {} is on the plan {}; keep the plan until its tenants "
                                        "have moved",
                                        text::quote(tenant.name()), text::quote(name)));
    }
  });
  replace_plan(etcd, keys, name, known, {.terms = known.terms, .removed = true}, wall_ms);
  spdlog::info("removed the fleet's plan {}", text::quote(name));
}

}  // namespace allot::fleet
