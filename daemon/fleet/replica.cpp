#include "daemon/fleet/replica.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/etcd/batches.hpp"

namespace allot::fleet {
namespace {

constexpr std::size_t kRecordsAtOnce = 2000;
constexpr int kTimeoutsForReplica = 3;
constexpr int kAttemptsAtOverrides = 100;
constexpr std::chrono::milliseconds kReplicaRetry(250);
// Longer than a host goes on trying to deliver.
constexpr std::chrono::days kClaimLasts(40);

void add_override(const tenants::LimitChange& change, OverridesRecord& record) {
  const std::int64_t now_ms = wall_clock::now_ms();
  const auto outlasts = [](std::int64_t until_ms, std::int64_t time_ms) {
    return time_ms != 0 && (until_ms == 0 || until_ms > time_ms);
  };
  tenants::LimitChange added = change;
  for (const tenants::LimitChange& older : record.overrides) {
    const bool lasts =
        older.until_wall_ms == change.until_wall_ms || outlasts(older.until_wall_ms, change.until_wall_ms);
    if (lasts && change.rate.units == 0 && older.rate.units != 0) added.rate = older.rate;
  }
  std::erase_if(record.overrides, [&](const tenants::LimitChange& older) {
    return !outlasts(older.until_wall_ms, now_ms) || !outlasts(older.until_wall_ms, change.until_wall_ms);
  });
  if (change.limit) record.overrides.push_back(std::move(added));
  ++record.number;
}

void apply_overrides(engine::Engine& engine, const std::string& quota, const OverridesRecord& record) {
  const std::string cursor = std::string(engine::kFleetOverrides) + quota;
  if (engine.context.ledger_state.cursor(cursor) >= record.number) return;
  engine.context.recorder.record(ledger::CursorSet{cursor, record.number});
  std::vector<engine::Adjustments::LimitChange> changes{
      {{.name = quota, .actor = "allotd", .reason = "the fleet's overrides have changed"}}};
  for (tenants::LimitChange change : record.overrides) {
    change.quota = quota;
    if (change.until_wall_ms == 0 || change.until_wall_ms > engine.context.wall(engine.context.now.ms))
      changes.push_back(tenants::as_override(engine.context, change));
  }
  engine.adjustments.set_limits(changes);
  engine.context.recorder.end_frame_if_large();
}

}  // namespace

Replica::Replica(Cluster& cluster, const server::Domains& hosted_domains,
                 std::function<void()> catch_up_plans)
    : cluster_(cluster),
      keys_{cluster.settings.prefix},
      hosted_domains_(hosted_domains),
      catch_up_plans_(std::move(catch_up_plans)) {
  for (const server::HostedDomain& hosted : hosted_domains_) {
    const auto reports = std::make_shared<BalanceReports>(
        hosted.core,
        [this](const ledger::BalanceSet& balance) { tell([&] { balances_[balance.tenant] = balance; }); });
    reports->start();
    hosted.metering.on_balances([this, reports](const std::vector<ledger::BalanceSet>& balances) {
      on_balances(*reports, balances);
    });
    balance_reports_[&hosted] = reports;
  }
  thread_ = std::thread([this] { run(); });
}

Replica::~Replica() {
  for (const auto& [hosted, reports] : balance_reports_) {
    hosted->metering.on_balances(nullptr);
    reports->stop();
  }
  tell([this] { stopping_ = true; });
  thread_.join();
}

void Replica::tell(const std::function<void()>& news) {
  const std::scoped_lock lock(mutex_);
  news();
  wake_.notify_one();
}

void Replica::on_balances(BalanceReports& reports, std::vector<ledger::BalanceSet> balances) {
  tell([&] {
    for (const ledger::BalanceSet& balance : balances) {
      if (balance.sequence == 0 && with_usage_.insert(balance.tenant).second)
        balances_.try_emplace(balance.tenant, balance);
    }
  });
  std::erase_if(balances, [](const ledger::BalanceSet& balance) { return balance.sequence == 0; });
  reports.add(balances);
}

void Replica::on_join(bool after_loss) {
  tell([&] { (after_loss ? must_read_all_ : must_reconnect_) = true; });
}

void Replica::run() {
  pthread_setname_np(pthread_self(), "allot-replica");
  for (std::unique_lock lock(mutex_); !stopping_;) {
    const bool reads_all = std::exchange(must_read_all_, false);
    const bool reconnects = std::exchange(must_reconnect_, false);
    const std::vector<KeyValue> heard = std::exchange(heard_, {});
    const Balances balances = std::exchange(balances_, {});
    lock.unlock();
    bool has_failed = false;
    try {
      if (reads_all) read_all();
      for (Watcher& watcher : watchers_) {
        if (reconnects) watcher.reconnect();
      }
      apply(heard);
      store_balances(balances);
    } catch (const std::exception& error) {
      spdlog::debug("cannot follow the fleet's tenants: {}", error.what());
      has_failed = true;
    }
    lock.lock();
    // That also makes up for what has just been dropped.
    must_read_all_ |= has_failed;
    if (has_failed) wake_.wait_for(lock, kReplicaRetry, [this] { return stopping_; });
    wake_.wait(lock, [this] {
      return stopping_ || must_read_all_ || must_reconnect_ || !heard_.empty() || !balances_.empty();
    });
  }
  watchers_.clear();
}

void Replica::read_all() {
  Etcd etcd(cluster_, timeout());
  const Revision revision = etcd.run(Transaction().get(keys_.generation())).revision;
  watchers_.clear();
  // For each tenant its count of changes, for each balance its sequence, and for each quota its number.
  std::map<std::string, std::uint64_t> stored;
  for (const std::string& prefix : {keys_.tenants(), keys_.limit()}) {
    watchers_.emplace_back(
        cluster_, prefix, revision, [this](const KeyValue& item) { tell([&] { heard_.push_back(item); }); },
        [this] { tell([this] { must_read_all_ = true; }); });
    std::vector<KeyValue> items;
    etcd.for_each(prefix, [&](const KeyValue& item) {
      if (prefix == keys_.limit()) {
        stored[item.key] =
            decode_if_readable<OverridesRecord>(item.value).value_or(OverridesRecord{UINT64_MAX}).number;
      } else if (item.key.ends_with("/balance")) {
        stored[item.key] =
            decode_if_readable<BalanceRecord>(item.value).value_or(BalanceRecord()).balance.sequence;
      } else {
        ++stored[item.key.substr(0, item.key.rfind('/') + 1)];
      }
      items.push_back(item);
      if (items.size() == kRecordsAtOnce) apply(std::exchange(items, {}));
    });
    apply(items);
  }
  for (const server::HostedDomain& hosted : hosted_domains_) {
    give_back_tenants(hosted, stored);
    give_back_limits(hosted, stored);
  }
  tell([&] {
    for (const std::string& tenant : with_usage_) {
      if (!stored.contains(keys_.balance(tenant))) balances_.try_emplace(tenant, ledger::BalanceSet{tenant});
    }
  });
}

void Replica::give_back_tenants(const server::HostedDomain& hosted,
                                const std::map<std::string, std::uint64_t>& stored) {
  const auto number_at = [&](const std::string& key) { return stored.contains(key) ? stored.at(key) : 0; };
  std::vector<Transaction> writes;
  std::vector<ledger::BalanceSet> balances;
  for (const ledger::TenantPtr& tenant : hosted.core.tenants().page()) {
    for (std::size_t number = number_at(keys_.tenant(tenant->name())); number < tenant->changes.size();
         ++number) {
      const std::string key = keys_.change(tenant->name(), number);
      writes.emplace_back().if_revision(key, 0).put(key, encode(ChangeRecord{tenant->changes[number]}));
    }
    if (writes.size() >= kRecordsAtOnce) write(std::exchange(writes, {}), false);
    if (tenant->balance.sequence > number_at(keys_.balance(tenant->name())))
      balances.push_back(tenant->balance);
  }
  write(writes, false);
  balance_reports_.at(&hosted)->add(balances);
}

void Replica::give_back_limits(const server::HostedDomain& hosted,
                               const std::map<std::string, std::uint64_t>& stored) {
  using Records = std::map<std::string, OverridesRecord>;
  const auto own = hosted.core.call<Records>([](engine::Engine& engine, const auto& done) {
    Records records;
    const ledger::LedgerState& ledger_state = engine.context.ledger_state;
    for (auto next = ledger_state.cursors().lower_bound(engine::kFleetOverrides);
         next != ledger_state.cursors().end() && next->first.starts_with(engine::kFleetOverrides); ++next) {
      const std::string quota = next->first.substr(engine::kFleetOverrides.size());
      OverridesRecord& record = records[quota] = {next->second};
      for (const ledger::Override& set : ledger_state.overrides_of(quota)) {
        record.overrides.insert(record.overrides.begin(),
                                {"",
                                 set.limit,
                                 {set.rate_units, set.rate_period_ms},
                                 set.until_ms != 0 ? engine.context.wall(set.until_ms) : 0,
                                 set.actor,
                                 set.reason});
      }
    }
    done(records);
  });
  for (const auto& [quota, record] : own) {
    const std::string key = keys_.limit(quota);
    if (stored.contains(key) && stored.at(key) >= record.number) continue;
    const KeyValue now = read({key}).front();
    if (!now || decode<OverridesRecord>(now.value, key).number < record.number)
      write({Transaction().if_revision(key, now.revision).put(key, encode(record))}, false);
  }
}

// Only the billing host makes them. Should another store an older one, that host's next full read mends it.
void Replica::store_balances(const Balances& balances) {
  std::vector<Transaction> writes;
  for (const auto& [tenant, balance] : balances) {
    Transaction& store = writes.emplace_back().put(keys_.balance(tenant), encode(BalanceRecord{balance}));
    if (balance.sequence == 0) store.if_absent(keys_.balance(tenant));
  }
  write(writes, false);
}

void Replica::apply(std::span<const KeyValue> items) {
  struct News {
    std::vector<ledger::TenantChanged> changes;
    std::vector<ledger::BalanceSet> balances;
    std::vector<std::pair<std::string, OverridesRecord>> limits;
  };
  std::map<const server::HostedDomain*, News> by_domain;
  for (const KeyValue& item : items) try {
      if (item.key.starts_with(keys_.limit())) {
        const std::string quota = item.key.substr(keys_.limit().size());
        const auto record = decode<OverridesRecord>(item.value, item.key);
        // A pool above several domains is borrowed by each.
        for (const server::HostedDomain& hosted : hosted_domains_) {
          if (hosted.whole_config()->domains->serves(hosted.domain, quota))
            by_domain[&hosted].limits.emplace_back(quota, record);
        }
      } else if (item.key.ends_with("/balance")) {
        const ledger::BalanceSet balance = decode<BalanceRecord>(item.value, item.key).balance;
        by_domain[&home_of(balance.tenant)].balances.push_back(balance);
      } else {
        ledger::TenantChanged change = decode<ChangeRecord>(item.value, item.key).change;
        const server::HostedDomain& home = home_of(change.tenant);
        const ledger::TenantPtr known = home.core.tenants().find(change.tenant);
        if (!known || change.number >= known->changes.size() || known->changes[change.number] != change)
          by_domain[&home].changes.push_back(std::move(change));
      }
    } catch (const Unreadable& error) {
      spdlog::warn("{}", text::printable(error.what()));
    }
  for (const auto& [hosted, news] : by_domain) {
    if (!news.changes.empty()) tenants::apply_changes(*hosted, news.changes);
    if (news.balances.empty() && news.limits.empty()) continue;
    tenants::change_ledger(hosted->core,
                           [balances = news.balances, limits = news.limits](engine::Engine& engine) {
                             for (const ledger::BalanceSet& balance : balances) engine.tenancy.apply(balance);
                             for (const auto& [quota, record] : limits)
                               apply_overrides(engine, quota, record);
                           });
  }
}

// From this host's last change, which shows whether etcd has lost any.
void Replica::catch_up(std::span<const std::string> tenants) {
  std::vector<Transaction> reads;
  std::vector<bool> is_known;
  for (const std::string& name : tenants) {
    const ledger::TenantPtr known = home_of(name).core.tenants().find(name);
    is_known.push_back(known != nullptr);
    reads.emplace_back().list(keys_.tenant(name), keys_.change(name, known ? known->changes.size() - 1 : 0),
                              kRecordsAtOnce);
  }
  std::vector<KeyValue> items;
  for (std::size_t index = 0; const StepResult& found : read_each(cluster_, timeout(), reads)) {
    if (is_known[index++] && (found.items.empty() || found.items.front().key.ends_with("/balance"))) {
      on_join(true);
      throw server::Refused(
          "unavailable",
          "etcd lacks some of what this host knows of the tenant, and is being given it; try again");
    }
    items.insert(items.end(), found.items.begin(), found.items.end());
  }
  apply(items);
}

std::vector<bool> Replica::add(std::span<const ledger::TenantChanged> changes) {
  std::vector<Transaction> writes;
  for (const ledger::TenantChanged& change : changes) {
    const std::string key = keys_.change(change.tenant, change.number);
    writes.emplace_back().if_absent(key).put(key, encode(ChangeRecord{change}));
    if (change.number != 0) writes.back().if_present(keys_.change(change.tenant, change.number - 1));
  }
  std::vector<bool> stored = write(writes, true);
  std::map<const server::HostedDomain*, std::vector<ledger::TenantChanged>> made;
  for (std::size_t index = 0; index < changes.size(); ++index) {
    if (stored[index]) made[&home_of(changes[index].tenant)].push_back(changes[index]);
  }
  for (const auto& [hosted, own] : made) tenants::apply_changes(*hosted, own);
  return stored;
}

void Replica::change_limits(std::span<const tenants::LimitChange> changes) {
  std::vector<tenants::LimitChange> left(changes.begin(), changes.end());
  for (int attempt = 0; !left.empty(); ++attempt) {
    if (attempt == kAttemptsAtOverrides)
      throw server::Refused("busy", "other hosts keep changing the override; try again");
    std::vector<std::string> keys;
    keys.reserve(left.size());
    for (const tenants::LimitChange& change : left) keys.push_back(keys_.limit(change.quota));
    std::vector<KeyValue> items = read(keys);
    std::vector<Transaction> writes;
    for (std::size_t index = 0; KeyValue & item : items) {
      OverridesRecord record = item ? decode<OverridesRecord>(item.value, item.key) : OverridesRecord();
      add_override(left[index], record);
      item = {keys[index++], encode(record), item.revision};
      writes.emplace_back().if_revision(item.key, item.revision).put(item.key, item.value);
    }
    const std::vector<bool> stored = write(writes, true);
    std::vector<tenants::LimitChange> lost;
    std::vector<KeyValue> made;
    for (std::size_t index = 0; index < stored.size(); ++index)
      stored[index] ? made.push_back(items[index]) : lost.push_back(left[index]);
    for (std::size_t first = 0; first < made.size(); first += kRecordsAtOnce)
      apply(std::span(made).subspan(first, std::min(kRecordsAtOnce, made.size() - first)));
    left = std::move(lost);
  }
}

tenants::Spent Replica::spent(const std::string& budget) try {
  const KeyValue stored = read({keys_.pool(budget)}).front();
  if (!stored) return {};
  const lending::Pool pool = decode<PoolRecord>(stored.value, stored.key).pool.as_of(wall_clock::now_ms());
  return {pool.ever_spent(), pool.spent()};
} catch (const Unreachable&) {
  return {};
}

bool Replica::claim(const std::string& id) {
  const std::string key = keys_.notice(id);
  if (!read({key}).front())
    write({Transaction().if_revision(key, 0).put(key, cluster_.settings.host,
                                                 Etcd(cluster_, timeout()).grant(kClaimLasts))},
          false);
  return read({key}).front().value == cluster_.settings.host;
}

std::vector<bool> Replica::write(const std::vector<Transaction>& writes, bool for_operator) {
  Transaction common;
  // Until the hosts have given back what etcd has lost, a number that looks free may not be.
  if (for_operator) common.if_absent(keys_.recovering());
  // What is given back may be several changes of one tenant, and the watches need those in order.
  std::optional<std::vector<bool>> held = write_each(
      cluster_, timeout(), writes, common.put(keys_.writes(), ""), for_operator ? Order::any : Order::given);
  if (!held)
    throw server::Refused("unavailable",
                          "the fleet is recovering from a loss in etcd; try again in a few seconds");
  return std::move(*held);
}

std::vector<KeyValue> Replica::read(const std::vector<std::string>& keys) {
  std::vector<Transaction> reads;
  for (const std::string& key : keys) reads.emplace_back().get(key);
  std::vector<KeyValue> items;
  for (const StepResult& step : read_each(cluster_, timeout(), reads)) items.push_back(step.item());
  return items;
}

std::chrono::milliseconds Replica::timeout() const { return kTimeoutsForReplica * cluster_.settings.timeout; }

const server::HostedDomain& Replica::home_of(const std::string& tenant) const {
  const std::shared_ptr<const config::Config> config = hosted_domains_.front().whole_config();
  const config::Domain* const domain = config->domains->of_tenant(tenant);
  return *std::ranges::find(hosted_domains_, domain != nullptr ? domain->name : "",
                            &server::HostedDomain::domain);
}

}  // namespace allot::fleet
