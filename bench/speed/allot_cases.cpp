// Allot through its shared library, on a few quotas.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "bench/speed/rig.hpp"

namespace allot::bench {
namespace {

constexpr std::uint64_t kPairs = 6'000'000;
constexpr std::uint64_t kFewerPairs = 2'000'000;
constexpr const char* kLeaf = "pool/tenant/project";

void add_pairs(const std::string& name, const std::string& config, const std::string& leaf,
               std::uint64_t count = kFewerPairs) {
  add_case(name, [=](benchmark::State& state) {
    Rig rig(config);
    const Quota quota = rig.client.quota(leaf);
    rig.measure(state, count, [&](std::uint64_t index) { pair_on(rig.client, quota, index); });
    state.counters["daemon_mb"] = rig.daemon_megabytes();
  });
}

void keyed_pairs(benchmark::State& state) {
  // Keys are forgotten as fast as they come, so the run pays for a key's whole life.
  const Rig rig(three_levels() + "[keys]\ncapacity = 220000\nretention = \"10ms\"\n");
  const Quota quota = rig.client.quota(kLeaf);
  std::string key = "request-0000000000000000";
  rig.measure(state, kFewerPairs, [&](std::uint64_t index) {
    for (unsigned digit = 0; digit < 8; ++digit)
      key[key.size() - 1 - digit] = static_cast<char>('a' + (index >> 4 * digit & 15));
    pair_on(rig.client, quota, index, {.key = key});
  });
}

void mixed_pairs(benchmark::State& state) {
  const Rig rig(quota_config("tokens", "window = \"day\"") + quota_config("calls", "kind = \"concurrency\"") +
                "[[quota]]\nname = \"requests\"\nrate = \"1000000000/s\"\n");
  const Quota tokens = rig.client.quota("tokens");
  const Quota calls = rig.client.quota("calls");
  const Quota requests = rig.client.quota("requests");
  rig.measure(state, kFewerPairs, [&](std::uint64_t index) {
    Result<Hold> hold = rig.client.reserve({{tokens, kEstimate}, {requests, 1}, {calls, 1}});
    require(hold && hold->commit({used_by(index), 1, 1}), "Allot refused a pair");
  });
}

void refusals(benchmark::State& state) {
  const Rig rig(quota_config("pool") + quota_config("pool/tenant") +
                "[[quota]]\nname = \"pool/tenant/project\"\nlimit = 5000\n");
  const Quota quota = rig.client.quota(kLeaf);
  require(rig.client.consume(quota, 5000).has_value(), "cannot fill the quota");
  rig.measure(state, kPairs, [&](std::uint64_t) {
    require(rig.client.reserve(quota, kEstimate).status() == Status::exhausted, "not refused");
  });
}

void queries(benchmark::State& state) {
  const Rig rig(three_levels());
  const Quota quota = rig.client.quota(kLeaf);
  rig.measure(state, kPairs,
              [&](std::uint64_t) { require(rig.client.query(quota).has_value(), "a query failed"); });
}

// Each process warms up alone, as one client does, and then all start together.
void contended_pairs(benchmark::State& state, unsigned processes, const std::string& config,
                     const char* leaf) {
  const Rig rig(config);
  const Quota quota = rig.client.quota(leaf);
  std::array<int, 2> start{};
  require(pipe(start.data()) == 0, "cannot make a pipe");
  std::vector<pid_t> children(processes);
  for (std::uint64_t warm = 0; pid_t & child : children) {
    child = fork();
    if (child == 0) {
      [&]() noexcept {  // NOLINT(bugprone-exception-escape): a throw ends the child
        close(start[1]);
        for (std::uint64_t index = 0; index < Rig::kWarmUp; ++index) pair_on(rig.client, quota, index);
        char never_written = 0;
        require(read(start[0], &never_written, 1) == 0, "cannot wait for the start");
        for (std::uint64_t index = 0; index < 2 * kPairs / processes; ++index)
          pair_on(rig.client, quota, index);
      }();
      _exit(0);
    }
    warm += Rig::kWarmUp;
    require(harness::eventually([&] { return rig.daemon.ask({"status"}).at("reserves") == warm; }),
            "a client did not start");
  }
  close(start[0]);
  time_operations(state, 2 * kPairs, [&] {
    close(start[1]);
    for (const pid_t child : children) {
      int status = 1;
      require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a client failed");
    }
    rig.sync();
  });
}

// Each pair is timed alone, two clock readings included, and started on a schedule of half the peak rate.
void latencies(benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  const Rig rig(three_levels());
  const Quota quota = rig.client.quota(kLeaf);
  const Clock::time_point start = Clock::now();
  for (std::uint64_t index = 0; index < kFewerPairs; ++index) pair_on(rig.client, quota, index);
  const Clock::duration gap = 2 * (Clock::now() - start) / kFewerPairs;
  std::vector<float> nanoseconds(kFewerPairs);
  time_operations(state, kFewerPairs, [&] {
    Clock::time_point due = Clock::now();
    for (std::uint64_t index = 0; index < kFewerPairs; ++index, due += gap) {
      Clock::time_point before = Clock::now();
      while (before < due) before = Clock::now();
      pair_on(rig.client, quota, index);
      nanoseconds[index] = std::chrono::duration<float, std::nano>(Clock::now() - before).count();
    }
    rig.sync();
  });
  std::ranges::sort(nanoseconds);
  for (const auto& [name, thousandths] :
       {std::pair{"p50_ns", 500}, {"p99_ns", 990}, {"p999_ns", 999}, {"max_ns", 1000}}) {
    state.counters[name] = nanoseconds[(kFewerPairs - 1) * thousandths / 1000];
  }
}

}  // namespace

void add_allot_cases() {
  add_pairs("allot/1", quota_config("pool"), "pool", kPairs);
  add_pairs("allot/3", three_levels(), kLeaf, kPairs);
  add_pairs("allot/3/pwrite", three_levels() + "[ledger]\nio = \"pwrite\"\n", kLeaf, kPairs);
  add_case("allot/keyed", keyed_pairs);
  add_case("allot/refusal", refusals);
  add_case("allot/query", queries);
  add_case("allot/latency", latencies);
  for (const unsigned processes : {2, 16}) {
    add_case(fmt::format("allot/processes/{}", processes), [processes](benchmark::State& state) {
      contended_pairs(state, processes, three_levels(), kLeaf);
    });
  }
  for (const unsigned shards : {1, 2}) {
    add_case(fmt::format("allot/shards/{}", shards), [shards](benchmark::State& state) {
      contended_pairs(state, 2, quota_config("pool", fmt::format("shards = {}", shards)), "pool");
    });
  }
  add_pairs("kind/window", quota_config("pool", "window = \"day\""), "pool");
  add_pairs("kind/concurrency", quota_config("pool", "kind = \"concurrency\""), "pool");
  add_pairs("kind/rate", "[[quota]]\nname = \"pool\"\nrate = \"1000000000000/s\"\n", "pool");
  add_pairs("kind/strict", quota_config("pool", "durability = \"strict\""), "pool");
  add_pairs("kind/shadow", "[[quota]]\nname = \"pool\"\nlimit = 5000\nmode = \"shadow\"\n", "pool");
  add_pairs("kind/fair", three_levels("guarantee = 1000000\nweight = 2"), kLeaf);
  add_case("kind/mixed", mixed_pairs);
}

}  // namespace allot::bench
