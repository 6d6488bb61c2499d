#include "bench/fleet/tiers.hpp"

#include <fmt/core.h>

#include <allot/allot.hpp>
#include <deque>
#include <thread>

#include "bench/harness/daemon.hpp"
#include "daemon/fleet/keys.hpp"
#include "daemon/fleet/membership.hpp"
#include "ledger/crypto/digest.hpp"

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

std::string billed_by_first(bool is_first, int port, const std::string& token_file) {
  return fmt::format(R"(
[[fleet.billing]]
host = 'h0'
url = 'http://{0}:{1}'
token_file = '{2}'
[[principal]]
name = 'fleet'
token_sha256 = '{3}'
scopes = ['ingest']
tenants = ['*']
sources = ['*', 'allot:fleet']
[http]
address = '{0}'
port = {4}
)",
                     own_address(), port, token_file, crypto::sha256_hex("secret"), is_first ? port : 0);
}

// Each tenant makes a call a second. Within a tier that is charged what it costs, and within a package never.
struct BusyTenants {
  int count;
  const char* meter;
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

// Until the pool has the refund, which every host's next reserve can then have.
double delay_of_refund(const Client& client, fleet::Etcd& etcd, const fleet::Keys& keys,
                       const std::string& budget) {
  constexpr std::uint64_t kRefund = 8'000'000;
  const Quota quota = client.quota(budget);
  if (!eventually([&] { return client.consume_usage(quota, {{"out", 2000}}).has_value(); }))
    throw std::runtime_error("a call was refused");
  const Clock::time_point start = Clock::now();
  for (; Clock::now() - start < 60s; std::this_thread::sleep_for(10ms)) {
    const fleet::KeyValue pool = etcd.run(fleet::Transaction().get(keys.pool(budget))).steps.at(0).item();
    if (fleet::decode<fleet::PoolRecord>(pool.value, pool.key).pool.refunded() == kRefund) break;
  }
  return std::chrono::duration<double>(Clock::now() - start).count();
}

bool measure_tiers_among(const Members& members, BusyTenants tenants) {
  const TempDir secrets;
  const std::string token_file = secrets.write("token", "secret\n");
  const int port = free_port();
  const fleet::Keys keys{fmt::format("/{}-{}/", tenants.meter, tenants.count)};
  std::deque<Daemon> hosts;
  for (const char* const name : {"h0", "h1"}) {
    const Daemon& host = hosts.emplace_back(kTiered + fleet_section(name, members.endpoints(), keys.prefix) +
                                            billed_by_first(hosts.empty(), port, token_file));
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
  std::vector<double> delays;
  for (int round = 0; round < 21; ++round) {
    std::this_thread::sleep_for(round * 23ms);  // so that it meets the timers at every phase
    delays.push_back(delay_of_refund(client, etcd, keys, fmt::format("spend/probe{}", round)));
  }
  std::ranges::sort(delays);
  fmt::print(
      "tiers: {:.2f} s, and at most {:.2f} s, among {} busy tenants of `{}` with {:.0f} calls a second and "
      "{} facts; "
      "the "
      "target is 1\n",
      delays[delays.size() / 2], delays.back(), tenants.count, tenants.meter,
      static_cast<double>(calls - calls_before) / std::chrono::duration<double>(Clock::now() - start).count(),
      hosts[0].ask({"status"}).at("metering").at("facts").get<int>());
  return delays.back() <= 1;
}

}  // namespace

bool measure_tiers(const Members& members) {
  bool all_met = true;
  for (const BusyTenants tenants : {BusyTenants{kCallers, "out"}, {5000, "out"}, {1000, "packed"}})
    all_met &= measure_tiers_among(members, tenants);
  return all_met;
}

}  // namespace allot::harness
