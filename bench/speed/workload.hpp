// What every case shares: the amounts, the timing, and a way to fail that cannot be mistaken for speed.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

namespace allot::bench {

inline constexpr std::uint64_t kEstimate = 4096;
inline constexpr std::uint64_t kAmpleLimit = (std::uint64_t{1} << 48) - 1;

// What pair number `index` commits: twelve bits that neither a branch predictor nor the ledger can guess.
inline std::uint64_t used_by(std::uint64_t index) { return index * 0x9e37'79b9'7f4a'7c15 >> 52; }

inline void require(bool holds, const char* otherwise) {
  if (!holds) [[unlikely]] {
    throw std::runtime_error(otherwise);
  }
}

// Times one call of `work`, which does `count` operations and makes them durable.
inline void time_operations(benchmark::State& state, std::uint64_t count, const std::function<void()>& work) {
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(elapsed.count());
    state.counters["per_second"] = static_cast<double>(count) / elapsed.count();
  }
}

inline void add_case(const std::string& name, const std::function<void(benchmark::State&)>& run) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps it
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

void add_local_peers();
void add_redis_peer();
void add_allot_cases();
void add_scale_cases();

}  // namespace allot::bench
