// Allot with many quotas, with many live holds, and with nothing to do.
#include <fmt/core.h>

#include <cmath>
#include <random>
#include <thread>

#include "bench/speed/command_costs.hpp"
#include "bench/speed/rig.hpp"

namespace allot::bench {
namespace {

constexpr std::uint64_t kScalePairs = 2'000'000;

// The k-th most popular key gets about 1/k of the first one's requests.
void skewed_pairs(benchmark::State& state, std::uint32_t keys) {
  const Rig rig(quota_config("pool") + quota_config("pool/*") +
                fmt::format("[segment]\nmax_quotas = {}\n", keys + 1));
  pair_on(rig.client, rig.client.quota("pool"), 0);
  std::vector<Quota> quotas;
  quotas.reserve(keys);
  for (std::uint32_t key = 0; key < keys; ++key)
    quotas.push_back(rig.client.quota(fmt::format("pool/key-{}", key)));
  for (const Quota& quota : quotas) pair_on(rig.client, quota, 1);

  std::mt19937 random(1);
  std::ranges::shuffle(quotas, random);
  std::uniform_real_distribution<double> exponent(0, std::log(keys));
  std::vector<std::uint32_t> order(kScalePairs);
  for (std::uint32_t& key : order) key = static_cast<std::uint32_t>(std::exp(exponent(random))) - 1;
  rig.measure(state, kScalePairs,
              [&](std::uint64_t index) { pair_on(rig.client, quotas[order[index % kScalePairs]], index); });
}

// Each pair commits the oldest hold and takes a new one, so the daemon must track every hold.
void pairs_among_holds(benchmark::State& state, std::uint32_t live) {
  const Rig rig(three_levels() + fmt::format("[segment]\nmax_holds = {}\n", live + 100'000));
  const Quota quota = rig.client.quota("pool/tenant/project");
  std::vector<Hold> holds;
  holds.reserve(live);
  while (holds.size() < live) holds.push_back(rig.client.reserve(quota, kEstimate).value());
  std::size_t oldest = 0;
  rig.measure(state, kScalePairs, [&](std::uint64_t index) {
    require(static_cast<bool>(holds[oldest].commit(used_by(index))), "Allot refused a commit");
    holds[oldest] = rig.client.reserve(quota, kEstimate).value();
    oldest = oldest + 1 == live ? 0 : oldest + 1;
  });
}

// Each pair has a fresh key, in a table that already keeps `kept`.
void pairs_among_keys(benchmark::State& state, std::uint32_t kept) {
  constexpr std::uint64_t kPairs = 100'000;
  const Rig rig(three_levels() + fmt::format("[keys]\ncapacity = {}\n", kept + 2 * kPairs));
  const Quota quota = rig.client.quota("pool/tenant/project");
  const auto pair = [&](std::uint64_t index) {
    pair_on(rig.client, quota, index, {.key = {reinterpret_cast<const char*>(&index), sizeof index}});
  };
  for (std::uint64_t index = 0; index < kept; ++index) pair(kPairs + index);
  rig.sync();
  time_operations(state, kPairs, [&] {
    for (std::uint64_t index = 0; index < kPairs; ++index) pair(index);
    rig.sync();
  });
}

// On a ledger that already has `history` pairs. It also times a start after SIGKILL.
void pairs_after_history(benchmark::State& state, std::uint64_t history) {
  Rig rig(three_levels());
  const Quota quota = rig.client.quota("pool/tenant/project");
  for (std::uint64_t index = 0; index < history; ++index) pair_on(rig.client, quota, index);
  rig.measure(state, kScalePairs, [&](std::uint64_t index) { pair_on(rig.client, quota, index); });
  state.counters["daemon_mb"] = rig.daemon_megabytes();
  rig.daemon.kill();
  const auto killed = std::chrono::steady_clock::now();
  rig.daemon.start();
  state.counters["restart_ms"] =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - killed).count();
}

// Holds are taken as fast as one client can, so they fall due as fast.
void expiries(benchmark::State& state, std::uint32_t live) {
  const Rig rig(three_levels() + fmt::format("[segment]\nmax_holds = {}\n", live + 1));
  const Quota quota = rig.client.quota("pool/tenant/project");
  time_operations(state, live, [&] {
    for (std::uint32_t hold = 0; hold < live; ++hold)
      rig.client.reserve(quota, 1, {.ttl = std::chrono::seconds(1)}).value().detach();
    require(harness::eventually([&] { return rig.client.query(quota).value().reserved == 0; }),
            "holds did not expire");
  });
  state.counters["reclaim_lag_ms"] = rig.daemon.ask({"status"}).at("reclaim_lag_ms").get<double>();
}

void idleness(benchmark::State& state) {
  constexpr std::chrono::seconds kSpan(2);
  Rig rig(three_levels());
  const Result<Hold> hold = rig.client.reserve(rig.client.quota("pool/tenant/project"), 1);
  rig.sync();
  clockid_t clock{};
  require(clock_getcpuclockid(rig.daemon.process().pid(), &clock) == 0, "cannot read the daemon's CPU time");
  const auto cpu_seconds = [clock] {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  };
  const double before = cpu_seconds();
  time_operations(state, 0, [&] { std::this_thread::sleep_for(kSpan); });
  state.counters["cpu_percent"] = 100 * (cpu_seconds() - before) / kSpan.count();
}

}  // namespace

void add_scale_cases() {
  for (const Crowd crowd : {Crowd{10'000, 4'000'000}, {10'000, 40'000'000}, {100'000, 4'000'000}}) {
    add_case(fmt::format("scale/commands/{}_tenants/{}_pairs", crowd.tenants, crowd.pairs),
             [crowd](benchmark::State& state) {
               time_operations(state, 0, [&] {
                 for (const auto& [name, cost] : measure_commands(crowd)) state.counters[name] = cost;
               });
             });
  }
  add_case("scale/idle", idleness);
  add_case("scale/expiry", [](benchmark::State& state) { expiries(state, 1'000'000); });
  for (const std::uint32_t size : {100'000, 1'000'000}) {
    add_case(fmt::format("scale/quotas/{}", size),
             [size](benchmark::State& state) { skewed_pairs(state, size); });
    add_case(fmt::format("scale/holds/{}", size),
             [size](benchmark::State& state) { pairs_among_holds(state, size); });
    add_case(fmt::format("scale/keys/{}", size),
             [size](benchmark::State& state) { pairs_among_keys(state, size); });
    add_case(fmt::format("scale/history/{}", 40 * size),
             [size](benchmark::State& state) { pairs_after_history(state, 40 * size); });
  }
}

}  // namespace allot::bench
