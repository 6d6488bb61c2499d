// Tenants in processes of their own compete for one pool, and time what they get by their own clocks.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <random>

#include "bench/fairness/cases.hpp"

namespace allot::bench {
namespace {

// Runs `work(index, client, shared)` in that many processes, and returns what they left in `shared`.
template <class Shared, class Work>
auto in_processes(const harness::Daemon& daemon, int count, Work work) {
  void* const memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<Shared> shared(new (memory) Shared(), [](Shared* own) { munmap(own, sizeof(Shared)); });
  std::vector<pid_t> children(count);
  for (int index = 0; index < count; ++index) {
    children[index] = fork();
    if (children[index] != 0) continue;
    [&]() noexcept { work(index, Client::connect(daemon.socket()), *shared); }();  // NOLINT: a throw aborts
    _exit(0);
  }
  for (const pid_t child : children) {
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
      throw std::runtime_error("a tenant failed");
  }
  return shared;
}

std::string pool_config(int units, const std::vector<std::string>& tenants) {
  const std::string keys = fmt::format("kind = 'concurrency'\nlimit = {}\n", units);
  std::string config = "[[quota]]\nname = 'pool'\n" + keys;
  for (std::size_t index = 0; index < tenants.size(); ++index)
    config += fmt::format("[[quota]]\nname = 'pool/{}'\n{}{}\n", index, keys, tenants[index]);
  return config;
}

// Only what happens after a warm-up counts.
struct Scores {
  static constexpr auto kSpan = 3s;
  struct Tenant {
    std::atomic<std::int64_t> asks;
    std::atomic<std::int64_t> grants;
    std::atomic<Clock::duration::rep> held;
  };

  void add_hold(int tenant, Clock::time_point since) {
    tenants.at(tenant).held +=
        std::max(std::min(Clock::now(), end) - std::max(since, start), Clock::duration()).count();
  }
  [[nodiscard]] double mean_units(int tenant) const {
    return in_ms(Clock::duration(tenants.at(tenant).held)) / in_ms(kSpan);
  }

  Clock::time_point start = Clock::now() + 500ms;
  Clock::time_point end = start + kSpan;
  std::array<Tenant, 3> tenants{};
};

std::chrono::microseconds job_length(std::mt19937& random) {
  return std::chrono::microseconds(std::uniform_int_distribution(10'000, 30'000)(random));
}

// Never waits: asks `asks` times every `period` while it has fewer than `most` jobs.
void poll(int tenant, const Client& client, Scores& scores, Clock::duration period, int asks,
          std::size_t most) {
  const Quota quota = client.quota(fmt::format("pool/{}", tenant));
  std::mt19937 random(tenant);
  std::multimap<Clock::time_point, std::pair<Clock::time_point, Hold>> jobs;
  for (Clock::time_point next = Clock::now(); next < scores.end; next += period) {
    std::this_thread::sleep_until(next);
    for (; !jobs.empty() && jobs.begin()->first <= Clock::now(); jobs.erase(jobs.begin()))
      scores.add_hold(tenant, jobs.begin()->second.first);
    for (int ask = 0; ask < asks && jobs.size() < most; ++ask) {
      Result<Hold> hold = client.reserve(quota, 1);
      const Clock::time_point now = Clock::now();
      scores.tenants.at(tenant).asks += now >= scores.start ? 1 : 0;
      scores.tenants.at(tenant).grants += now >= scores.start && hold ? 1 : 0;
      if (hold) jobs.emplace(now + job_length(random), std::pair(now, *std::move(hold)));
    }
  }
  for (const auto& [until, job] : jobs) scores.add_hold(tenant, job.first);
}

void wait_in_threads(int tenant, const Client& client, Scores& scores, int threads) {
  const Quota quota = client.quota(fmt::format("pool/{}", tenant));
  std::vector<std::jthread> workers(threads);
  for (int index = 0; index < threads; ++index) {
    workers[index] = std::jthread([&, random = std::mt19937(tenant * threads + index)]() mutable {
      while (Clock::now() < scores.end) {
        const Hold hold = client.reserve(quota, 1, {.wait = 30s}).value();
        const Clock::time_point since = Clock::now();
        if (since < scores.end) std::this_thread::sleep_for(job_length(random));
        scores.add_hold(tenant, since);
      }
    });
  }
}

double percent_granted_to_quiet_tenant(int guarantee) {
  const harness::Daemon daemon(pool_config(10, {fmt::format("guarantee = {}", guarantee), ""}));
  const auto scores = in_processes<Scores>(daemon, 2, [](int tenant, const Client& client, Scores& shared) {
    tenant == 0 ? poll(tenant, client, shared, 5ms, 1, 4) : poll(tenant, client, shared, 100us, 2, SIZE_MAX);
  });
  const auto& [asks, grants, held] = scores->tenants[0];
  fmt::print(
      "guarantee {} of 10: the quiet tenant got {} of {} and held {:.2f}; the other asked {} times as "
      "often\n",
      guarantee, grants.load(), asks.load(), scores->mean_units(0), scores->tenants[1].asks / asks);
  return 100.0 * static_cast<double>(grants) / static_cast<double>(asks);
}

bool weights_hold(int units, bool waiting) {
  const harness::Daemon daemon(pool_config(units, {"weight = 1", "weight = 2", "weight = 3"}));
  const auto scores = in_processes<Scores>(daemon, 3, [&](int tenant, const Client& client, Scores& shared) {
    // The lightest tenant is the most eager.
    waiting ? wait_in_threads(tenant, client, shared, units * (3 - tenant))
            : poll(tenant, client, shared, 200us * (tenant + 1), 4, SIZE_MAX);
  });
  const double used = scores->mean_units(0) + scores->mean_units(1) + scores->mean_units(2);
  double worst = 0;
  for (int tenant = 0; tenant < 3; ++tenant)
    worst = std::max(worst, std::abs(scores->mean_units(tenant) / used * 6 / (tenant + 1) - 1));
  fmt::print(
      "weights 1:2:3 of {}, {}: held {:.2f}, {:.2f}, {:.2f}; worst error {:.1f}%; {:.1f}% of the pool in "
      "use\n",
      units, waiting ? "waiting" : "polling", scores->mean_units(0), scores->mean_units(1),
      scores->mean_units(2), 100 * worst, 100 * used / units);
  return worst <= 0.05 && used >= 0.95 * units;
}

}  // namespace

bool measure_guarantee() {
  percent_granted_to_quiet_tenant(0);
  return percent_granted_to_quiet_tenant(4) == 100;
}

bool measure_weights() {
  bool met = true;
  for (const bool waiting : {true, false}) {
    for (const int units : {8, 12, 50}) met &= weights_hold(units, waiting);
  }
  return met;
}

// Two processes pass one unit to and fro.
bool measure_wake_up() {
  struct Relay {
    std::atomic<Clock::time_point> released;
    std::atomic<std::size_t> count;
    std::array<Clock::duration, 1000> delays;
  };
  const harness::Daemon daemon(pool_config(1, {}));
  const auto relay = in_processes<Relay>(daemon, 2, [](int, const Client& client, Relay& shared) {
    const Quota pool = client.quota("pool");
    while (shared.count < shared.delays.size()) {
      const Clock::time_point asked = Clock::now();
      const Hold hold = client.reserve(pool, 1, {.wait = 30s}).value();
      if (shared.released.load() > asked + 1ms && shared.count < shared.delays.size())
        shared.delays.at(shared.count++) = Clock::now() - shared.released.load();
      std::this_thread::sleep_for(2ms);
      shared.released = Clock::now();
    }
  });
  std::ranges::sort(relay->delays);
  fmt::print("from a release to the waiter's grant: median {:.3f} ms, 99th percentile {:.3f} ms\n",
             in_ms(relay->delays[500]), in_ms(relay->delays[990]));
  return relay->delays[500] <= 1ms;
}

}  // namespace allot::bench
