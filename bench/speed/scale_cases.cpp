// Allot with many quotas, with many live holds, and with nothing to do.
#include <fmt/core.h>

#include <cmath>
#include <random>
#include <thread>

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
  add_case("scale/idle", idleness);
  add_case("scale/expiry", [](benchmark::State& state) { expiries(state, 1'000'000); });
  for (const std::uint32_t size : {100'000, 1'000'000}) {
    add_case(fmt::format("scale/quotas/{}", size),
             [size](benchmark::State& state) { skewed_pairs(state, size); });
    add_case(fmt::format("scale/holds/{}", size),
             [size](benchmark::State& state) { pairs_among_holds(state, size); });
  }
}

}  // namespace allot::bench
