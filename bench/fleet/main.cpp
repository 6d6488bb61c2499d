// A fleet on three real etcd members, with etcd's and Allot's default timings and every sync on.
#include <fmt/core.h>

#include <allot/allot.hpp>
#include <deque>
#include <future>
#include <numeric>

#include "bench/fleet/tiers.hpp"
#include "bench/harness/daemon.hpp"
#include "bench/harness/members.hpp"
#include "client/src/control.hpp"
#include "daemon/fleet/pools.hpp"

namespace {

using namespace allot;
using namespace allot::harness;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string fleet_quota(const std::string& name, std::uint64_t limit) {
  return fmt::format("[[quota]]\nname = '{}'\nscope = 'fleet'\nlimit = {}\n", name, limit);
}

std::deque<Daemon> start_hosts(const Members& members, std::size_t count, const std::string& quotas) {
  static int fleets = 0;
  const std::string prefix = fmt::format("/{}/", ++fleets);
  std::deque<Daemon> hosts;
  while (hosts.size() < count) {
    const Daemon& host = hosts.emplace_back(
        quotas + fleet_section(fmt::format("h{}", hosts.size()), members.endpoints(), prefix));
    if (!eventually([&] { return host.ask({"status"}).at("fleet").at("connected"); }))
      throw std::runtime_error(host.log());
  }
  return hosts;
}

// Reserves and commits a second, until they are on disk.
double pairs_a_second(const Daemon& host) {
  const Client client = Client::connect(host.socket());
  const Quota quota = client.quota("q");
  std::uint64_t pairs = 0;
  const Clock::time_point start = Clock::now();
  while (Clock::now() - start < 2s) {
    for (int i = 0; i < 1000; ++i) {
      if (auto hold = client.reserve(quota, 10); hold && hold->commit(7)) ++pairs;
    }
  }
  if (!client.sync()) throw std::runtime_error("the sync failed");
  return static_cast<double>(pairs) / seconds_since(start);
}

bool measure_rate(const Members& members) {
  constexpr std::uint64_t kLimit = 1'000'000'000'000;
  const std::deque<Daemon> hosts = start_hosts(members, 1, fleet_quota("q", kLimit));
  const Daemon alone(fmt::format("[[quota]]\nname = 'q'\nlimit = {}\n", kLimit));
  std::vector<double> ratios;
  for (int round = 0; round < 7; ++round) {
    const double single = pairs_a_second(alone);
    const double shared = pairs_a_second(hosts[0]);
    ratios.push_back(shared / single);
    fmt::print("  one host {:.0f}/s, fleet {:.0f}/s\n", single, shared);
  }
  std::ranges::sort(ratios);
  const double median = ratios[ratios.size() / 2];
  fmt::print("rate: {:.2f} of one host's ({:.2f} to {:.2f}); the target is 0.9\n", median, ratios.front(),
             ratios.back());
  return median >= 0.9;
}

struct Load {
  std::uint64_t amount;
  std::chrono::microseconds every;
  Clock::duration lasts;
};

// Runs a client on each host until its time is up or its first `exhausted`. Returns all that they got.
std::uint64_t run_loads(const std::deque<Daemon>& hosts, const std::vector<Load>& loads) {
  std::vector<std::future<std::uint64_t>> clients;
  clients.reserve(loads.size());
  for (const Load& load : loads) {
    clients.push_back(std::async(std::launch::async, [&host = hosts[clients.size()], load] {
      const Client client = Client::connect(host.socket());
      const Quota quota = client.quota("q");
      std::uint64_t granted = 0;
      for (auto next = Clock::now(), end = next + load.lasts; Clock::now() < end;
           std::this_thread::sleep_until(next += load.every)) {
        const auto result = client.consume(quota, load.amount);
        if (!result && result.error().status == Status::exhausted) break;
        granted += result ? load.amount : 0;
      }
      return granted;
    }));
  }
  return std::accumulate(clients.begin(), clients.end(), std::uint64_t{0},
                         [](std::uint64_t sum, auto& each) { return sum + each.get(); });
}

bool measure_share(const Members& members) {
  constexpr std::uint64_t kLimit = 1'000'000;
  std::vector<double> shares;
  for (int round = 0; round < 5; ++round) {
    // Demand is 100 to 10 to 1, and a fourth host stops early with allowance in hand.
    const std::uint64_t granted = run_loads(start_hosts(members, 4, fleet_quota("q", kLimit)),
                                            {{300, 1ms, 60s}, {30, 1ms, 60s}, {3, 1ms, 60s}, {100, 1ms, 1s}});
    shares.push_back(100.0 * static_cast<double>(granted) / kLimit);
  }
  const auto [least, most] = std::ranges::minmax(shares);
  fmt::print(
      "share: {:.3f}% to {:.3f}% of the limit granted before each host's first refusal; the target is 99%\n",
      least, most);
  return least >= 99 && most <= 100;
}

bool measure_requests(const Members& members) {
  const std::deque<Daemon> hosts = start_hosts(members, 8, fleet_quota("q", 1'000'000'000'000));
  const auto total = [&](const char* counter) {
    double sum = 0;
    for (const Daemon& host : hosts) sum += host.ask({"status"}).at("fleet").at(counter).get<double>();
    return sum;
  };
  const auto revision = [&] {
    return members.control({"get", "x", "-w", "json"}).json()["header"]["revision"].get<double>();
  };
  const auto measure = [&](const char* title, const std::function<void()>& work) {
    const std::array before{total("requests"), revision(), total("conflicts")};
    const Clock::time_point start = Clock::now();
    work();
    const double host_seconds = seconds_since(start) * static_cast<double>(hosts.size());
    fmt::print("requests, {}: {:.2f} a second for each of {} hosts; {:.2f} writes, {:.2f} lost swaps\n",
               title, (total("requests") - before[0]) / host_seconds, hosts.size(),
               (revision() - before[1]) / host_seconds, (total("conflicts") - before[2]) / host_seconds);
  };
  std::this_thread::sleep_for(3s);
  // Each is a whole number of lease renewals and of refreshes.
  measure("idle", [] { std::this_thread::sleep_for(10s); });
  run_loads(hosts, std::vector(hosts.size(), Load{100, 2ms, 5s}));
  measure("busy", [&] { run_loads(hosts, std::vector(hosts.size(), Load{100, 2ms, 10s})); });
  return true;
}

// One key takes one swap at a time, so this bounds the reports of all hosts on one quota.
bool measure_swaps(const Members& members) {
  const TempDir folder;
  fleet::Cluster cluster(
      {.host = "h", .endpoints = members.endpoints(), .prefix = "/swaps/", .lease = 10min});
  fleet::Etcd etcd(cluster, 10s);
  fleet::Membership membership(cluster.settings, etcd, folder.path());
  fleet::FleetClock clock;
  const fleet::Keys keys{cluster.settings.prefix};
  membership.join();
  for (const int hosts : {10, 100, 1000}) {
    std::vector<fleet::Ask> asks{
        {.borrower = "h",
         .rule = "q",
         .report = {.quota = "q", .terms = {.limit = 1'000'000'000'000}, .allowance_id = UINT64_MAX}}};
    lending::Report& report = asks[0].report;
    report.spent = report.used = report.floor = report.wish = report.steady_ms = 10'000'000;
    fleet::PoolRecord record{{.terms = report.terms}};
    for (int host = 1; host < hosts; ++host)
      record.pool.settle(fmt::format("host-{}", host), report, fleet::Instant::now().wall_ms);
    const std::string value = fleet::encode(record);
    etcd.run(fleet::Transaction().put(keys.pool("q"), value));
    double swaps = 0;
    const Clock::time_point start = Clock::now();
    for (; Clock::now() - start < 3s; ++swaps) {
      report.spent = report.used = report.wish = ++report.floor;
      fleet::settle_batch(asks, keys, membership, clock);
    }
    fmt::print("swaps: {:.0f} a second on a pool of {} hosts, which has {} bytes\n",
               swaps / seconds_since(start), hosts, value.size());
  }
  return true;
}

// A delay runs from the start of a request on one host until a client of another sees what it changed.
bool measure_tenants(const Members& members) {
  constexpr int kBatch = 10'000;
  const std::deque<Daemon> hosts = start_hosts(members, 3, R"(
[[quota]]
name = 'seats/*'
limit = 1
[[plan]]
name = 'small'
quotas = [{name = 'seats/{tenant}', limit = 2}]
[[plan]]
name = 'large'
quotas = [{name = 'seats/{tenant}', limit = 3}]
)");
  const auto set_plans = [&](const Json& tenants) {
    const Json answer = control::call(hosts[1].socket(), {{"op", "tenants_set"}, {"tenants", tenants}});
    if (answer.value("changed", 0UL) != tenants.size()) throw std::runtime_error(answer.dump());
  };
  const Client elsewhere = Client::connect(hosts[2].socket());
  const auto await_limit = [&](const std::string& tenant, std::uint64_t limit) {
    const Quota seats = elsewhere.quota("seats/" + tenant);
    for (const Clock::time_point end = Clock::now() + 60s; elsewhere.query(seats)->limit != limit;
         std::this_thread::sleep_for(200us)) {
      if (Clock::now() > end) throw std::runtime_error("a change never reached the other host");
    }
  };

  std::vector<double> delays;
  for (int round = 0; round < 41; ++round) {
    const Clock::time_point start = Clock::now();
    set_plans(Json::array({{{"tenant", "acme"}, {"plan", round % 2 == 0 ? "small" : "large"}}}));
    await_limit("acme", 2 + round % 2);
    delays.push_back(seconds_since(start));
  }
  std::ranges::sort(delays);
  fmt::print(
      "tenants: a change reaches another host in {:.0f} ms, and at most {:.0f} ms; the target is 1000\n",
      1000 * delays[delays.size() / 2], 1000 * delays.back());

  std::vector<double> rates;
  for (int round = 0; round < 5; ++round) {
    Json tenants = Json::array();
    for (int each = 0; each < kBatch; ++each)
      tenants.push_back({{"tenant", fmt::format("t{}-{}", round, each)}, {"plan", "small"}});
    const Clock::time_point start = Clock::now();
    set_plans(tenants);
    const double answered = seconds_since(start);
    await_limit(tenants.back().at("tenant"), 2);
    rates.push_back(kBatch / answered);
    fmt::print("  {:.0f}/s, and another host has the last {:.0f} ms after the answer\n", rates.back(),
               1000 * (seconds_since(start) - answered));
  }
  std::ranges::sort(rates);
  const double median = rates[rates.size() / 2];
  fmt::print("tenants: {:.0f} a second in one request of {} ({:.0f} to {:.0f}); the target is 5000\n", median,
             kBatch, rates.front(), rates.back());
  return delays.back() <= 1 && median >= 5000;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::pair<std::string_view, bool (*)(const Members&)>> cases{
      {"rate", measure_rate},   {"share", measure_share},     {"requests", measure_requests},
      {"swaps", measure_swaps}, {"tenants", measure_tenants}, {"tiers", measure_tiers}};
  const std::vector<std::string_view> wanted(argv + 1, argv + argc);
  const auto is_wanted = [&](const auto& each) {
    return wanted.empty() || std::ranges::count(wanted, each.first) != 0;
  };
  if (std::ranges::count_if(cases, is_wanted) < std::ssize(wanted)) {
    fmt::print(stderr, "Usage: {} [rate] [share] [requests] [swaps] [tenants] [tiers]\n", argv[0]);
    return 2;
  }
  setvbuf(stdout, nullptr, _IOLBF, 0);
  const Members members({.hasty = false});
  bool all_met = true;
  for (const auto& each : cases) all_met &= !is_wanted(each) || each.second(members);
  return all_met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 3;
}
