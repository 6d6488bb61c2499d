#include "daemon/fleet/agent.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/metering/placement.hpp"

namespace allot::fleet {
namespace {

constexpr std::size_t kDisagreementsKept = 1000;
constexpr std::size_t kDisagreementsPublished = 10;
constexpr std::int64_t kSkewWorthLoggingMs = 1000;
// A report that has lost its compare-and-swap for this many timeouts is given up.
constexpr int kTimeoutsOfContention = 5;
constexpr std::chrono::milliseconds kPromptBeat(200);
constexpr unsigned kMostBackoffDoublings = 5;

bool is_sending_old_facts(const std::map<std::string, std::int64_t>& forwarded_ms) {
  return std::ranges::any_of(forwarded_ms, [](const auto& each) { return each.second == 0; });
}

}  // namespace

Agent::Agent(Cluster& cluster, const std::filesystem::path& data_dir, Surroundings surroundings)
    : cluster_(cluster),
      surroundings_(std::move(surroundings)),
      keys_{cluster.settings.prefix},
      etcd_(cluster, cluster.settings.timeout),
      membership_(cluster.settings, etcd_, data_dir),
      thread_([this] { run(); }) {}

void Agent::stop() {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(stopping_, true)) return;
  }
  wake_.notify_one();
  thread_.join();
}

void Agent::ask(std::string borrower, lending::Report report, lending::Answer answer) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return answer(std::nullopt);
  }
  std::optional<BudgetOwner> owner = surroundings_.owner_of(report.quota);
  queue_.push(
      {std::move(borrower), "", std::move(report), std::move(answer), Clock::now(), std::move(owner)});
  wake_.notify_one();
}

void Agent::raise_priority(const std::string& quota, lending::Priority priority) {
  const std::scoped_lock lock(mutex_);
  queue_.raise(quota, priority);
}

FleetHealth Agent::health() const {
  Disagreements of_plans = surroundings_.plan_disagreements();
  const std::scoped_lock lock(mutex_);
  FleetHealth health = health_;
  health.disagreements.merge(of_plans);
  return health;
}

void Agent::run() {
  pthread_setname_np(pthread_self(), "allot-fleet");
  for (;;) {
    Clock::duration pause{};
    try {
      pause = work();
    } catch (const std::exception& error) {
      // The watches may have died with the connection, and etcd may come back with less than it had.
      membership_.require_join();
      pause = note_failure(error.what());
    }
    std::unique_lock lock(mutex_);
    if (wake_.wait_for(lock, pause, [this] { return stopping_; })) break;
    if (!batch_.empty() || failing_since_) continue;
    // Nothing wakes this thread for new prices, or when facts have been sent.
    const bool polls =
        (config_ && !config_->own_prices.empty()) || was_sending_old_facts_ || awaits_old_facts_;
    const Clock::time_point until = polls ? std::min(next_beat_, Clock::now() + kPromptBeat) : next_beat_;
    wake_.wait_until(lock, until, [this] { return stopping_ || !queue_.empty() || rules_stale_; });
  }
  calls_.reset();
  news_.reset();
  refuse_asked_before(Clock::time_point::max());
  membership_.leave();
}

Agent::Clock::duration Agent::work() {
  if (!membership_.joined()) join();
  follow_config();
  if (Clock::now() >= next_beat_ || is_beat_awaited()) beat();
  const Clock::duration pause = serve();
  failing_since_.reset();
  if (std::exchange(cut_off_, false)) spdlog::info("connected to the fleet again");
  const std::scoped_lock lock(mutex_);
  health_.connected = true;
  health_.recovering = membership_.recovering();
  health_.problem.clear();
  return pause;
}

// A failure that another endpoint or a new leader soon mends does not cut the host off.
Agent::Clock::duration Agent::note_failure(const std::string& problem) {
  const Clock::time_point now = Clock::now();
  const Clock::duration patience = cluster_.settings.timeout / 2;
  const Clock::duration failing_for = now - (failing_since_ = failing_since_.value_or(now)).value();
  refuse_asked_before(failing_for >= patience ? now : now - patience);
  if (failing_for >= patience) {
    if (!std::exchange(cut_off_, true)) spdlog::error("cut off from the fleet: {}", text::printable(problem));
    const std::scoped_lock lock(mutex_);
    health_.connected = false;
    health_.problem = text::printable(problem);
  }
  return jittered(std::min(failing_for + patience / 16, patience));
}

void Agent::refuse_asked_before(Clock::time_point time) {
  std::vector<lending::Answer> answers;
  const auto refused = [&](Ask& ask) {
    if (ask.asked_at <= time) answers.push_back(ask.answer);
    return ask.asked_at <= time;
  };
  std::erase_if(batch_, refused);
  std::unique_lock lock(mutex_);
  queue_.erase_if(refused);
  lock.unlock();
  for (const lending::Answer& answer : answers) answer(std::nullopt);
}

Agent::Clock::duration Agent::jittered(Clock::duration most) {
  return Clock::duration(std::uniform_int_distribution<Clock::rep>(0, most.count())(random_));
}

void Agent::join() {
  const bool has_lost = membership_.join();
  if (surroundings_.on_join) surroundings_.on_join(has_lost);
  if (has_lost) {
    spdlog::warn(
        "etcd has lost some of the fleet's history; nothing is lent until the hosts have reported again");
    rules_stale_ = true;
    compact_to_ = 0;
    calls_.reset();
  }
  next_beat_ = {};
  if (calls_) {
    calls_->reconnect();
    news_->reconnect();
    return;
  }
  spdlog::info("joined the fleet as {}", cluster_.settings.host);
  const auto called = [this](const KeyValue& item) {
    surroundings_.nudge(decode_if_readable<CallRecord>(item.value).value_or(CallRecord()).quota);
  };
  calls_.emplace(cluster_, keys_.calls(cluster_.settings.host), membership_.revision(), called,
                 [this] { surroundings_.nudge(""); });
  news_.emplace(
      cluster_, keys_.news(), membership_.revision(), [this](const KeyValue& item) { hear_news(item); },
      [this] { hear_news({keys_.rules_changed()}); });
}

void Agent::hear_news(const KeyValue& item) {
  if (item.key == keys_.rules_changed()) {
    const std::scoped_lock lock(mutex_);
    rules_stale_ = true;
    wake_.notify_one();
  } else if (const auto reading = decode_if_readable<ClockRecord>(item.value);
             reading && reading->host != cluster_.settings.host) {
    clock_.hear(*reading, Instant::now());
  }
}

void Agent::follow_config() {
  std::shared_ptr<const config::Config> config = surroundings_.config();
  if (!rules_stale_.exchange(false) && config == config_) return;
  config_.reset();  // in case this throws
  const Disagreements found = publish_rules(*config, keys_, etcd_, membership_);
  config_ = std::move(config);
  for (const auto& [name, disagreement] : found) disagree(name, disagreement);
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(health_.disagreements, [&](const auto& named) { return !found.contains(named.first); });
  }
  surroundings_.nudge("");
}

void Agent::disagree(const std::string& name, const Disagreement& disagreement) {
  std::unique_lock lock(mutex_);
  Disagreements& known = health_.disagreements;
  if (known.size() == kDisagreementsKept || std::exchange(known[name], disagreement) == disagreement) return;
  lock.unlock();
  log_disagreement(name, disagreement);
}

std::int64_t Agent::prices_to_tell_ms() const {
  return std::min(config_->metering.price_changes.last_ms, surroundings_.forwarded_prices_ms());
}

// After its start or a change of prices, the billing host waits to hear that each host has sent its usage.
bool Agent::is_beat_awaited() const {
  if (Clock::now() < next_beat_ - membership_.beat_period() + kPromptBeat) return false;
  return prices_to_tell_ms() != told_prices_ms_ || awaits_old_facts_ ||
         (was_sending_old_facts_ && !is_sending_old_facts(surroundings_.forwarded_ms())) ||
         (surroundings_.on_hosts && Clock::now() < usage_awaited_until_);
}

void Agent::beat() {
  HostRecord record{.forwarded_ms = surroundings_.forwarded_ms(),
                    .prices_ms = prices_to_tell_ms(),
                    .billing = surroundings_.billing_digests()};
  was_sending_old_facts_ = is_sending_old_facts(record.forwarded_ms);
  for (auto& [host, time_ms] : record.forwarded_ms) time_ms -= std::max<std::int64_t>(clock_skew_ms(), 0);
  if (std::exchange(told_prices_ms_, record.prices_ms) != record.prices_ms)
    usage_awaited_until_ = Clock::now() + metering::kUsageAwaitedFor;
  for (const auto& [name, disagreement] : health().disagreements) {
    if (record.disagreements.size() < kDisagreementsPublished) record.disagreements.push_back(name);
  }
  const Clock::time_point began = Clock::now();
  const std::int64_t hosts = membership_.beat(clock_, std::move(record));
  if (surroundings_.on_hosts) {
    HostRecords records;
    etcd_.for_each(keys_.host(), [&](const KeyValue& item) {
      records[item.key.substr(keys_.host().size())] = decode_if_readable<HostRecord>(item.value);
    });
    awaits_old_facts_ = surroundings_.on_hosts(records);
  }
  next_beat_ = began + membership_.beat_period();
  compact();
  const std::int64_t skew_ms = clock_skew_ms();
  const bool skewed = std::abs(skew_ms) >= kSkewWorthLoggingMs;
  if (std::exchange(skewed_, skewed) != skewed && skewed)
    spdlog::warn("this host's clock is {} ms {} the fleet's", std::abs(skew_ms),
                 skew_ms > 0 ? "ahead of" : "behind");
  const std::scoped_lock lock(mutex_);
  health_.hosts = hosts;
}

// Up to where the store was one period ago, so that a watch which is not far behind can still resume.
void Agent::compact() {
  const auto& every = cluster_.settings.compact_every;
  if (!every || !membership_.has_first_slot()) return note_compaction("");
  if (Clock::now() < next_compaction_) return;
  next_compaction_ = Clock::now() + *every;
  try {
    if (const Revision to = std::exchange(compact_to_, membership_.revision()); to != 0) {
      etcd_.compact(to);
      note_compaction("");
    }
  } catch (const Unreachable& error) {
    const bool denied = std::string_view(error.what()).ends_with("permission denied");
    note_compaction(fmt::format(
        "cannot compact etcd's history, so it will fill up: {}{}", error.what(),
        denied ? ". Only the role root may compact: start etcd with --auto-compaction-retention=5m, and take "
                 "compact_every out of [fleet]"
               : ""));
  }
}

void Agent::note_compaction(const std::string& problem) {
  std::unique_lock lock(mutex_);
  const bool was_failing = !std::exchange(health_.compaction_problem, problem).empty();
  lock.unlock();
  if (!was_failing && !problem.empty()) spdlog::error("{}", problem);
}

void Agent::take_batch() {
  const std::size_t retried = batch_.size();
  std::unique_lock lock(mutex_);
  queue_.fill(batch_);
  lock.unlock();
  for (Ask& ask : std::span(batch_).subspan(retried)) {
    const std::shared_ptr<const config::Rule> rule = config_->rule_for(ask.report.quota);
    ask.rule = rule ? rule->name : ask.report.quota;
    ask.on_tenants_clock = rule && rule->on_tenants_clock;
  }
}

void Agent::note_terms(const Ask& ask, const PoolUpdate& update) {
  const lending::Terms& ours = ask.report.terms;
  std::unique_lock lock(mutex_);
  Disagreements& known = health_.disagreements;
  if (const auto rule = known.find(ask.rule); rule != known.end() && !rule->second.of_pool) return;
  // Newer terms are on their way to this host.
  if (update.problem.empty() &&
      (update.grant.terms == ours || update.grant.terms_version > ask.report.terms_version)) {
    known.erase(ask.report.quota);
    return;
  }
  lock.unlock();
  disagree(ask.report.quota,
           {ours.describe(), update.problem.empty() ? update.grant.terms.describe() : update.problem, true});
}

Agent::Clock::duration Agent::serve() {
  take_batch();
  if (batch_.empty()) return {};
  const Clock::time_point began = Clock::now();
  const std::vector<PoolUpdate> updates = settle_batch(batch_, keys_, membership_, clock_);
  std::vector<Ask> asks = std::exchange(batch_, {});
  std::size_t conflicts = 0;
  for (std::size_t i = 0; i < asks.size(); ++i) {
    const PoolUpdate& update = updates[i];
    if (update.kind == PoolUpdate::Kind::granted || update.kind == PoolUpdate::Kind::withheld) {
      note_terms(asks[i], update);
      asks[i].answer(update.kind == PoolUpdate::Kind::granted ? std::optional(update.grant) : std::nullopt);
      continue;
    }
    conflicts += update.kind == PoolUpdate::Kind::conflict ? 1 : 0;
    if (began - asks[i].asked_at < kTimeoutsOfContention * cluster_.settings.timeout) {
      batch_.push_back(std::move(asks[i]));
    } else {
      asks[i].answer(std::nullopt);
    }
  }
  cluster_.conflicts += conflicts;
  conflicts_in_a_row_ = conflicts == 0 ? 0 : conflicts_in_a_row_ + 1;
  if (conflicts == 0) return {};
  // In units of one attempt, so that the pause suits a cluster of any speed.
  const Clock::duration most =
      (Clock::now() - began) * (1U << std::min(conflicts_in_a_row_ - 1, kMostBackoffDoublings));
  return jittered(std::min<Clock::duration>(most, cluster_.settings.timeout / 4));
}

}  // namespace allot::fleet
