// The thread that speaks for this host in etcd: it joins, keeps the lease, and takes reports to the pools.
// Any thread may call it. The members below `mutex_`, the clock and `rules_stale_` are shared with callers
// and the watchers; the rest are its own thread's.
//
// 1. Each ask is answered once, and those of one quota reach etcd in their order.
// 2. No answer is given with the mutex held.
#pragma once

#include <condition_variable>
#include <random>

#include "daemon/config/config.hpp"
#include "daemon/etcd/watcher.hpp"
#include "daemon/fleet/ask_queue.hpp"
#include "daemon/fleet/terms.hpp"

namespace allot::fleet {

// What the agent needs of the rest of the daemon. It calls these from its own threads.
struct Surroundings {
  std::function<std::shared_ptr<const config::Config>()> config;
  // Report this quota now; with no name, all.
  std::function<void(const std::string& quota)> nudge;
  // For this host's record.
  std::function<std::map<std::string, std::int64_t>()> forwarded_ms;
  std::function<BillingDigests()> billing_digests;
  std::function<std::int64_t()> forwarded_prices_ms;
  std::function<Disagreements()> plan_disagreements;
  // Nothing unless the quota is a tenant's budget. It is called within `ask`, and must not block.
  std::function<std::optional<BudgetOwner>(const std::string& quota)> owner_of;
  // The host has reached etcd anew; with `true`, to find that it has lost some of its history.
  std::function<void(bool)> on_join;
  // If set, it is given every host's record at each beat, and returns whether billing still waits for one.
  std::function<bool(const HostRecords&)> on_hosts;
};

struct FleetHealth {
  bool connected = false;
  bool recovering = false;
  std::string problem = "it has not joined yet";
  std::string compaction_problem;  // empty unless this host's last attempt failed
  std::int64_t hosts = 0;
  Disagreements disagreements;
};

class Agent {
 public:
  Agent(Cluster& cluster, const std::filesystem::path& data_dir, Surroundings surroundings);
  ~Agent() { stop(); }

  // As a lending::Lender.
  void ask(std::string borrower, lending::Report report, lending::Answer answer);
  void raise_priority(const std::string& quota, lending::Priority priority);
  // Afterwards it calls nothing, but answers each ask at once with nothing.
  void stop();

  [[nodiscard]] FleetHealth health() const;
  std::int64_t clock_skew_ms() { return clock_.skew_ms(Instant::now()); }
  std::int64_t fleet_wall_ms() { return Instant::now().wall_ms - clock_skew_ms(); }

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  // Each returns how long to pause.
  Clock::duration work();
  Clock::duration serve();
  Clock::duration note_failure(const std::string& problem);

  void join();
  void follow_config();
  [[nodiscard]] std::int64_t prices_to_tell_ms() const;
  [[nodiscard]] bool is_beat_awaited() const;
  void beat();
  void compact();
  void note_compaction(const std::string& problem);
  void hear_news(const KeyValue& item);
  void take_batch();
  void note_terms(const Ask& ask, const PoolUpdate& update);
  void disagree(const std::string& name, const Disagreement& disagreement);
  void refuse_asked_before(Clock::time_point time);
  Clock::duration jittered(Clock::duration most);

  Cluster& cluster_;
  const Surroundings surroundings_;
  const Keys keys_;
  Etcd etcd_;
  Membership membership_;
  FleetClock clock_;
  std::optional<Watcher> calls_;
  std::optional<Watcher> news_;
  std::shared_ptr<const config::Config> config_;
  std::atomic<bool> rules_stale_ = true;
  std::vector<Ask> batch_;  // older than any of the same quota in `queue_`
  Clock::time_point next_beat_;
  // As of the last beat.
  std::int64_t told_prices_ms_ = 0;
  bool was_sending_old_facts_ = false;
  bool awaits_old_facts_ = false;
  Clock::time_point usage_awaited_until_;
  Clock::time_point next_compaction_;
  Revision compact_to_ = 0;
  std::optional<Clock::time_point> failing_since_;
  bool cut_off_ = false;
  bool skewed_ = false;
  unsigned conflicts_in_a_row_ = 0;
  std::minstd_rand random_{std::random_device()()};

  mutable std::mutex mutex_;  // guards down to `stopping_`
  AskQueue queue_;
  FleetHealth health_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace allot::fleet
