#include "daemon/fleet/plans.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/etcd/batches.hpp"
#include "daemon/fleet/plan_copy.hpp"

namespace allot::fleet {
namespace {

constexpr int kTimeoutsForPlans = 3;
constexpr int kAttemptsAtPlans = 100;
constexpr std::chrono::milliseconds kShortestPlansRetry(50);
constexpr std::chrono::milliseconds kLongestPlansRetry(2000);

std::chrono::milliseconds timeout_for_plans(const Cluster& cluster) {
  return kTimeoutsForPlans * cluster.settings.timeout;
}

config::FleetPlan plan_in(const KeyValue& item) try {
  return decode<PlanRecord>(item.value, item.key).plan;
} catch (const Unreadable& error) {
  return {.unreadable = error.what()};
}

// What to store over `theirs`, if anything. Other terms with the same sequence were stored after a loss, by a
// host that did not know these.
std::optional<config::FleetPlan> to_give_back(config::FleetPlan ours, const config::FleetPlan& theirs) {
  ours.unreadable.clear();
  if (ours.sequence == 0 || !theirs.unreadable.empty() || theirs.sequence > ours.sequence || theirs == ours)
    return std::nullopt;
  ours.sequence = std::max(ours.sequence, theirs.sequence + 1);
  return ours;
}

std::map<std::string, std::string> plans_in_words(const config::Config& config) {
  std::map<std::string, std::string> words;
  if (config.metering.rules) words = config.metering.rules->describe_plans();
  for (const auto& [name, reason] : config.unusable_plans) words[name] = "terms that this host cannot use";
  for (const auto& [name, plan] : config.fleet_plans) {
    if (plan.removed) words[name] = "removed it";
  }
  return words;
}

}  // namespace

Plans::Plans(Cluster& cluster, domains::Hosting& hosting, std::function<void()> on_change)
    : cluster_(cluster),
      keys_{cluster.settings.prefix},
      hosting_(hosting),
      on_change_(std::move(on_change)),
      saved_(hosting.config()->fleet_plans),
      known_(saved_),
      etcd_(cluster, timeout_for_plans(cluster)),
      thread_([this] { run(); }) {}

void Plans::stop() {
  if (!thread_.joinable()) return;
  tell(stopping_);
  etcd_.interrupt_until(ended_);
  thread_.join();
}

void Plans::tell(bool& news) {
  const std::scoped_lock lock(mutex_);
  news = true;
  wake_.notify_one();
}

void Plans::read_again() { tell(must_watch_); }

void Plans::run() {
  pthread_setname_np(pthread_self(), "allot-plans");
  log_disagreements();
  std::chrono::milliseconds pause{};
  for (std::unique_lock lock(mutex_); !stopping_;) {
    const bool watches = std::exchange(must_watch_, false);
    must_read_ = false;
    lock.unlock();
    try {
      if (watches || !watcher_) watch_from_now(etcd_);
      adopt(exchange(etcd_));
      pause = {};
    } catch (const std::exception& error) {
      spdlog::debug("cannot follow the fleet's plans: {}", error.what());
      pause = std::clamp(2 * pause, kShortestPlansRetry, kLongestPlansRetry);
    }
    lock.lock();
    const auto has_news = [this] { return stopping_ || must_watch_ || must_read_; };
    if (pause.count() == 0) {
      wake_.wait(lock, has_news);
    } else {
      wake_.wait_for(lock, pause, has_news);
    }
  }
  watcher_.reset();
  ended_ = true;
}

// The old watch's connection may be dead without saying so.
void Plans::watch_from_now(Etcd& etcd) {
  watcher_.reset();
  watcher_.emplace(
      cluster_, keys_.plan(), etcd.run(Transaction().get(keys_.generation())).revision,
      [this](const KeyValue&) { tell(must_read_); }, [this] { tell(must_read_); });
}

void Plans::catch_up() {
  Etcd etcd(cluster_, timeout_for_plans(cluster_));
  adopt(exchange(etcd));
}

Plans::Stored Plans::exchange(Etcd& etcd) {
  for (int attempt = 0; attempt < kAttemptsAtPlans; ++attempt) {
    // Before etcd is read, so that only a loss can leave etcd with less.
    config::FleetPlans ours = [this] {
      const std::scoped_lock lock(mutex_);
      return known_;
    }();
    const std::shared_ptr<const config::Config> config = hosting_.config();
    Stored stored;
    std::map<std::string, Revision> revisions;
    etcd.for_each(keys_.plan(), [&](const KeyValue& item) {
      revisions[item.key] = item.revision;
      stored.revision = std::max(stored.revision, item.revision);
      if (item.key != keys_.prices()) {
        stored.plans[item.key.substr(keys_.plan().size())] = plan_in(item);
      } else if (const auto record = decode_if_readable<PricesRecord>(item.value)) {
        stored.prices = record->list;
      } else {
        stored.prices.reset();
      }
    });
    for (const auto& [name, own] : config->file->plans) {
      if (!stored.plans.contains(name) && ours[name].sequence == 0) ours[name] = {1, own.terms};
    }
    std::vector<Transaction> writes;
    for (const auto& [name, plan] : ours) {
      const auto better =
          to_give_back(plan, stored.plans.contains(name) ? stored.plans[name] : config::FleetPlan());
      if (!better) continue;
      const std::string key = keys_.plan(name);
      writes.emplace_back().if_revision(key, revisions[key]).put(key, encode(PlanRecord{*better}));
    }
    const config::PriceList& prices = config->price_list;
    if (!prices.host.empty() && (stored.prices ? prices.changes.last_ms > stored.prices->changes.last_ms
                                               : config::sets_prices(*config))) {
      writes.emplace_back()
          .if_revision(keys_.prices(), revisions[keys_.prices()])
          .put(keys_.prices(), encode(PricesRecord{prices}));
    }
    if (writes.empty()) return stored;
    write_each(cluster_, timeout_for_plans(cluster_), writes, {}, Order::given);
  }
  throw server::Refused("busy", "other hosts keep changing the fleet's plans; try again");
}

void Plans::adopt(const Stored& stored) {
  std::unique_lock one_at_a_time(adopting_);
  config::FleetPlans plans = known_;
  std::erase_if(plans, [&](const auto& named) { return named.second.sequence == 0; });
  for (const auto& [name, plan] : stored.plans) {
    if (plan.sequence >= plans[name].sequence) plans[name] = plan;
    plans[name].unreadable = plan.unreadable;
  }
  {
    const std::scoped_lock lock(mutex_);
    known_ = plans;
  }
  // A full disk must not keep the plans from this host. Its copy is then only older.
  if (const server::HostedDomain& host = hosting_.hosted_domains().front(); plans != saved_) try {
      save_plans(plans, host.data_dir, host.core.keys());
      saved_ = plans;
    } catch (const std::system_error& error) {
      spdlog::warn("{}", error.what());
    }
  std::string failure;
  const config::PriceList prices = stored.prices.value_or(config::PriceList());
  if (const auto config = hosting_.config();
      plans != config->fleet_plans || prices.changes.last_ms > config->price_list.changes.last_ms)
    try {
      hosting_.reload_with(plans, prices);
      save_prices(hosting_);
      on_change_();
    } catch (const std::exception& error) {
      failure = text::printable(error.what());
    }
  {
    const std::scoped_lock lock(mutex_);
    failure_ = failure;
  }
  const Revision revision = failure.empty() && stored.prices ? stored.revision : 0;
  // Either etcd has lost some, or this read has been overtaken.
  if (revision_.exchange(revision) > revision) tell(must_read_);
  one_at_a_time.unlock();
  log_disagreements();
  if (!failure.empty()) throw std::runtime_error("this host cannot take up the fleet's plans: " + failure);
}

Disagreements Plans::disagreements() const {
  const std::shared_ptr<const config::Config> config = hosting_.config();
  std::map<std::string, std::string> words = plans_in_words(*config);
  Disagreements found;
  for (const auto& [name, plan] : config->fleet_plans) {
    const auto own = config->file->plans.find(name);
    if (const auto unusable = config->unusable_plans.find(name);
        unusable != config->unusable_plans.end() && !plan.removed) {
      found[plan_label(name)] = {"refused its tenants (" + unusable->second + ")", words[name]};
    } else if (own != config->file->plans.end() && (plan.removed || own->second.terms != plan.terms)) {
      found[plan_label(name)] = {own->second.words, words[name]};
    }
  }
  const config::PriceList& prices = config->price_list;
  if (config->metering.lacks_fleet_prices) {
    found[kPricesLabel] = {"no price for prepaid tenants", "no prices from its billing host that fit here"};
  } else if (!config->own_prices.empty() && !prices.toml.empty() && prices.toml != config->own_prices) {
    found[kPricesLabel] = {"other meters, prices or contracts",
                           "those of the host " + text::printable(prices.host)};
  }
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty() && known_ == config->fleet_plans)
    found[kPricesLabel] = {"failed to reload (" + failure_ + ")", "newer prices"};
  for (const auto& [name, plan] : known_) {
    const auto in_force = config->fleet_plans.find(name);
    if (!failure_.empty() && (in_force == config->fleet_plans.end() || in_force->second != plan))
      found[plan_label(name)] = {"failed to reload (" + failure_ + ")", "newer terms"};
  }
  return found;
}

void Plans::log_disagreements() {
  const std::scoped_lock lock(adopting_);
  const Disagreements found = disagreements();
  for (const auto& [label, each] : found) {
    if (!logged_.contains(label) || logged_[label] != each) log_disagreement(label, each);
  }
  logged_ = found;
}

Json plan_rows(const config::Config& config) {
  Json rows = Json::array();
  for (const auto& [name, words] : plans_in_words(config)) {
    if (config.fleet_plans.contains(name) && config.fleet_plans.at(name).removed) continue;
    const bool is_usable = !config.unusable_plans.contains(name);
    rows.push_back({{"plan", name},
                    {"terms", is_usable ? Json(words) : Json()},
                    {"problem", is_usable ? Json() : Json(config.unusable_plans.at(name))}});
  }
  return rows;
}

std::string describe_plan(const config::Config& config, const std::string& name) {
  return plans_in_words(config)[name];
}

}  // namespace allot::fleet
