#include "bench/fleet/tiers.hpp"

#include <fmt/core.h>

#include <allot/allot.hpp>
#include <deque>
#include <thread>

#include "bench/harness/daemon.hpp"
#include "daemon/fleet/keys.hpp"
#include "daemon/fleet/membership.hpp"

namespace allot::harness {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr const char* kTiered = R"(
[billing]
budget = 'spend/{tenant}'
[[quota]]
name = 'spend/*'
kind = 'budget'
limit = '5000.00'
window = 'month'
scope = 'fleet'
[[meter]]
name = 'in'
[[meter]]
name = 'out'
[[price]]
meter = 'in'
version = 'v'
unit_price = '0.001'
[[price]]
meter = 'out'
version = 'v'
model = 'graduated'
tiers = [{up_to = 1000, unit_price = '0.01'}, {unit_price = '0.002'}]
[[meter]]
name = 'packed'
[[price]]
meter = 'packed'
version = 'v'
model = 'package'
package_size = 100
package_price = '0.50'
)";

// Each tenant makes a call a second. Within a tier that is charged what it costs, and within a package never.
struct BusyTenants {
  int count;
  const char* meter;
  // The call that is timed, which is a new tenant's first, and its invoice's figure.
  std::uint64_t probed;
  std::uint64_t cost;
};

// Several threads, so that first calls, which wait for an allowance, are not made one at a time.
constexpr int kCallers = 20;

void keep_busy(const std::stop_token& stop, const Client& client, BusyTenants tenants, int caller,
               std::atomic<std::uint64_t>& calls) {
  std::vector<Quota> budgets;
  for (int tenant = caller; tenant < tenants.count; tenant += kCallers)
    budgets.push_back(client.quota(fmt::format("spend/t{}", tenant)));
  const auto every = 1'000'000us / budgets.size();
  Clock::time_point next = Clock::now();
  for (std::size_t turn = 0; !stop.stop_requested(); ++turn) {
    if (client.consume_usage(budgets[turn % budgets.size()], {{"in", 3}, {tenants.meter, 2}})) ++calls;
    std::this_thread::sleep_until(next = std::max<Clock::time_point>(next + every, Clock::now() - 10ms));
  }
}

// Until the pool has the billing host's true-up, and until it has the invoice's figure. That also takes the
// caller's own report, which is no news to anyone while its allowance covers the call.
std::pair<double, double> delays_of_true_up(const Client& client, fleet::Etcd& etcd, const fleet::Keys& keys,
                                            BusyTenants tenants, const std::string& budget) {
  const Quota quota = client.quota(budget);
  if (!eventually([&] { return client.consume_usage(quota, {{tenants.meter, tenants.probed}}).has_value(); }))
    throw std::runtime_error("a call was refused");
  const Clock::time_point start = Clock::now();
  const auto seconds_until = [&](const auto& test) {
    for (; Clock::now() - start < 60s; std::this_thread::sleep_for(10ms)) {
      const fleet::KeyValue pool = etcd.run(fleet::Transaction().get(keys.pool(budget))).steps.at(0).item();
      if (test(fleet::decode<fleet::PoolRecord>(pool.value, pool.key).pool)) break;
    }
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  const double true_up = seconds_until([](const lending::Pool& pool) {
    return pool.refunded() != 0 ||
           !std::ranges::all_of(pool.shares, [](const auto& share) { return share.true_ups.empty(); });
  });
  return {true_up, seconds_until([&](const lending::Pool& pool) { return pool.spent() == tenants.cost; })};
}

bool measure_tiers_among(const Members& members, BusyTenants tenants) {
  const TempDir secrets;
  const std::string token_file = secrets.write("token", "secret\n");
  const int port = free_port();
  const std::string url = fmt::format("http://{}:{}", own_address(), port);
  const fleet::Keys keys{fmt::format("/{}-{}/", tenants.meter, tenants.count)};
  std::deque<Daemon> hosts;
  for (const char* const name : {"h0", "h1"}) {
    const Daemon& host = hosts.emplace_back(kTiered + fleet_section(name, members.endpoints(), keys.prefix) +
                                            billing_section("h0", url, token_file, hosts.empty() ? port : 0));
    if (!eventually([&] { return host.ask({"status"}).at("fleet").at("connected"); }))
      throw std::runtime_error(host.log());
  }
  std::atomic<std::uint64_t> calls = 0;
  const Client client = Client::connect(hosts[1].socket());
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller)
    callers.emplace_back(keep_busy, std::cref(client), tenants, caller, std::ref(calls));
  if (!eventually([&] { return std::cmp_greater(calls.load(), 3 * tenants.count); }, 60s))
    throw std::runtime_error("the busy tenants were not served");

  fleet::Cluster cluster({.endpoints = members.endpoints()});
  fleet::Etcd etcd(cluster, 10s);
  const std::uint64_t calls_before = calls;
  const Clock::time_point start = Clock::now();
  std::vector<double> true_ups;
  std::vector<double> delays;
  for (int round = 0; round < 21; ++round) {
    std::this_thread::sleep_for(round * 23ms);  // so that it meets the timers at every phase
    std::tie(true_ups.emplace_back(), delays.emplace_back()) =
        delays_of_true_up(client, etcd, keys, tenants, fmt::format("spend/probe{}", round));
  }
  std::ranges::sort(true_ups);
  std::ranges::sort(delays);
  fmt::print(
      "tiers: the true-up in {:.2f} s (at most {:.2f}), the whole figure in {:.2f} s (at most {:.2f}), among "
      "{} busy tenants of `{}` with {:.0f} calls a second and "
      "{} facts; the target is 1\n",
      true_ups[true_ups.size() / 2], true_ups.back(), delays[delays.size() / 2], delays.back(), tenants.count,
      tenants.meter,
      static_cast<double>(calls - calls_before) / std::chrono::duration<double>(Clock::now() - start).count(),
      hosts[0].ask({"status"}).at("metering").at("facts").get<int>());
  return delays.back() <= 1;
}

}  // namespace

bool measure_tiers(const Members& members) {
  bool all_met = true;
  for (const BusyTenants tenants : {BusyTenants{kCallers, "out", 2000, 12'000'000},
                                    {5000, "out", 2000, 12'000'000},
                                    {100, "packed", 1, 500'000},
                                    {1000, "packed", 1, 500'000}})
    all_met &= measure_tiers_among(members, tenants);
  return all_met;
}

}  // namespace allot::harness
