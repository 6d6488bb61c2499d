#include "daemon/fleet/overview.hpp"

#include "base/text/units.hpp"
#include "daemon/fleet/records.hpp"
#include "daemon/lending/saturating.hpp"

namespace allot::fleet {
namespace {

// A share's figures are running totals, of which people want the part that still counts.
std::uint64_t counted(const lending::Share& share, std::uint64_t total) {
  return lending::saturating_sub(total, share.forgiven);
}

Json quota_overview(const std::string& name, const lending::Pool& pool) {
  Json shares = Json::array();
  std::uint64_t debt = 0;
  for (const lending::Share& share : pool.shares) {
    debt += share.debt;
    shares.push_back({{"borrower", share.borrower},
                      {"allowance", counted(share, share.allowance)},
                      {"spent", counted(share, share.spent)},
                      {"in_use", share.in_use()},
                      {"debt", share.debt},
                      {"waiting", share.need != 0},
                      {"retired", share.retired}});
  }
  return {{"quota", name},
          {"terms", pool.terms.describe()},
          {"limit", pool.terms.limit},
          {"lent", lending::saturating_sub(pool.claimed(), pool.refunded())},
          {"spent", pool.spent()},
          {"refunded", pool.refunded()},
          {"debt", debt},
          {"resets_at", pool.terms.window ? Json(text::format_time(pool.window_end_wall_ms)) : Json()},
          {"shares", std::move(shares)}};
}

Json hosts_overview(Etcd& etcd, const Keys& keys) {
  std::set<std::string> live;
  etcd.for_each(keys.live(), [&](const KeyValue& item) { live.insert(item.key.substr(keys.live().size())); });
  Json hosts = Json::array();
  etcd.for_each(keys.host(), [&](const KeyValue& item) {
    const std::string name = item.key.substr(keys.host().size());
    const auto record = decode_if_readable<HostRecord>(item.value).value_or(HostRecord());
    std::optional<std::int64_t> forwarded_ms;
    for (const auto& [to, time_ms] : record.forwarded_ms)
      forwarded_ms = std::min(time_ms, forwarded_ms.value_or(time_ms));
    hosts.push_back(
        {{"host", name},
         {"live", live.contains(name)},
         {"clock_skew_ms", record.clock_skew_ms},
         {"disagrees_on", record.disagreements},
         {"facts_sent_through", forwarded_ms > 0 ? Json(text::format_time(*forwarded_ms)) : Json()}});
  });
  return hosts;
}

}  // namespace

Json overview(Etcd& etcd, const Keys& keys, const std::string& prefix, std::int64_t wall_ms) {
  Transaction read;
  read.get(keys.pool(prefix)).list(keys.pool(prefix.empty() ? "" : prefix + "/"), "", kMaxListedQuotas);
  const TransactionResult found = etcd.run(read);
  Json quotas = Json::array();
  for (const StepResult& step : found.steps) {
    for (const KeyValue& item : step.items) {
      const std::string name = item.key.substr(keys.pool().size());
      try {
        quotas.push_back(quota_overview(name, decode<PoolRecord>(item.value, item.key).pool.as_of(wall_ms)));
      } catch (const Unreadable& error) {
        quotas.push_back({{"quota", name}, {"terms", error.what()}, {"shares", Json::array()}});
      }
    }
  }
  return {{"hosts", hosts_overview(etcd, keys)},
          {"quotas", std::move(quotas)},
          {"truncated", found.steps.at(1).more}};
}

}  // namespace allot::fleet
