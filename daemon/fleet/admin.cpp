#include "daemon/fleet/admin.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "billing/pricing/catalog.hpp"
#include "daemon/fleet/pools.hpp"
#include "daemon/fleet/terms.hpp"
#include "daemon/socket/request.hpp"

namespace allot::fleet {
namespace {

constexpr int kEditAttempts = 200;

// `edit` may add conditions, and runs again if the pool has changed. Returns whether it changed anything.
bool edit_pool(Etcd& etcd, const Keys& keys, KeyValue item,
               const std::function<void(lending::Pool&, Transaction&)>& edit) {
  for (int attempt = 0; item; ++attempt) {
    if (attempt == kEditAttempts) throw server::Refused("busy", "the hosts keep changing a pool; try again");
    const auto stored = decode<PoolRecord>(item.value, item.key);
    PoolRecord next = stored;
    Transaction write;
    edit(next.pool, write.if_revision(item.key, item.revision));
    if (next == stored) return false;
    store_pool(write, keys, item.key.substr(keys.pool().size()), std::move(next), "", 0);
    if (etcd.run(write).succeeded) return true;
    const Revision tried = item.revision;
    item = etcd.run(Transaction().get(item.key)).steps.at(0).item();
    if (item.revision == tried) throw server::Refused("busy", "the host has come back, so it is not retired");
  }
  return false;
}

std::string described(const KeyValue& rule) try {
  return decode<RuleRecord>(rule.value, rule.key).describe();
} catch (const Unreadable& error) {
  return error.what();
}

}  // namespace

Json retire_host(Etcd& etcd, const Keys& keys, const std::string& host) {
  const TransactionResult found = etcd.run(Transaction().get(keys.live(host)).get(keys.host(host)));
  if (found.steps.at(0).item())
    throw server::Refused("busy", host + " is alive; stop its daemon, or wait until its lease has ended");
  std::size_t pools = 0;
  etcd.for_each(keys.pool(), [&](const KeyValue& item) {
    pools += edit_pool(etcd, keys, item, [&](lending::Pool& pool, Transaction& write) {
      write.if_revision(keys.live(host), 0);
      for (const lending::Share& share : std::vector(pool.shares)) {
        if (host_of(share.borrower) == host && !share.retired) pool.retire(share.borrower);
      }
    });
  });
  if (pools == 0 && !found.steps.at(1).item())
    throw server::Refused("invalid", "the fleet has no host " + host);
  // Last, as this lets another daemon take the name.
  if (!etcd.run(Transaction()
                    .if_revision(keys.live(host), 0)
                    .erase(keys.host(host))
                    .erase_all(keys.calls(host)))
           .succeeded) {
    throw server::Refused("busy", "the host has come back, so it is not retired");
  }
  spdlog::warn("retired the host {}, which had a share of {} quotas", host, pools);
  return {{"status", "ok"}, {"host", host}, {"quotas", pools}};
}

Json apply_budget_name(Etcd& etcd, const Keys& keys, const std::string& name, bool dry_run) {
  if (name.empty()) return Json::array();
  const KeyValue old = etcd.run(Transaction().get(keys.budget())).steps.at(0).item();
  if (!old || old.value == name) return Json::array();
  etcd.for_each(keys.pool(), [&](const KeyValue& item) {
    const std::string quota = item.key.substr(keys.pool().size());
    if (old.value.find(billing::kTenantPart) == std::string::npos || !billing::tenant_in(old.value, quota))
      return;
    throw server::Refused("invalid", fmt::format("`budget` in [billing] must stay {}, since {} is in use",
                                                 text::quote(old.value), text::quote(quota)));
  });
  if (!dry_run) etcd.run(Transaction().put(keys.budget(), name));
  return Json::array({{{"quota", kBudgetLabel}, {"from", text::printable(old.value)}, {"to", name}}});
}

Json apply_rules(Etcd& etcd, const Keys& keys, const config::Config& config, const TermsOf& terms_of,
                 std::int64_t wall_ms, bool dry_run) {
  std::map<std::string, KeyValue> stored;
  for (const auto& rule : config.rules.all()) stored[rule->name] = {};
  etcd.for_each(keys.rule(),
                [&](const KeyValue& item) { stored[item.key.substr(keys.rule().size())] = item; });
  Json changes = Json::array();
  for (const auto& [name, item] : stored) {
    // A name that this config does not cover may be other hosts' business.
    const std::shared_ptr<const config::Rule> rule = config.rules.find(name);
    const RuleRecord ours = rule ? RuleRecord::of(*rule) : RuleRecord();
    if (!rule || (item ? item.value == encode(ours) : ours.is_local())) continue;
    changes.push_back(
        {{"quota", name}, {"from", item ? Json(described(item)) : Json()}, {"to", ours.describe()}});
    if (dry_run) continue;
    etcd.run(ours.is_local() ? Transaction().erase(keys.rule(name))
                             : Transaction().put(keys.rule(name), encode(ours)));
    spdlog::info("the fleet's quota {} is now {}", text::quote(name), ours.describe());
  }
  // A pool that opens from here on has the new terms.
  std::size_t pools = 0;
  etcd.for_each(keys.pool(), [&](const KeyValue& item) {
    const std::optional<lending::Terms> shared = terms_of(item.key.substr(keys.pool().size()));
    if (!shared) return;
    // Only a report sets the credit, as its version shows whether the host's figure is the newer.
    const auto terms_for = [&](const lending::Pool& pool) {
      lending::Terms terms = *shared;
      terms.credit = pool.terms.credit;
      return terms;
    };
    if (dry_run) {
      const lending::Pool pool = decode<PoolRecord>(item.value, item.key).pool;
      pools += pool.terms != terms_for(pool) ? 1 : 0;
      return;
    }
    pools += edit_pool(etcd, keys, item,
                       [&](lending::Pool& pool, Transaction&) { pool.set_terms(terms_for(pool), wall_ms); });
  });
  if (!dry_run) etcd.run(Transaction().put(keys.rules_changed(), ""));
  return {{"status", "ok"}, {"changes", std::move(changes)}, {"pools", pools}, {"dry_run", dry_run}};
}

}  // namespace allot::fleet
