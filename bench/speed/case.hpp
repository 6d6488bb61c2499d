// What every case shares: its figures, the run's flags, and a way to fail that cannot be mistaken for speed.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

namespace allot::bench {

using Clock = std::chrono::steady_clock;

// By name. "seconds" is the time that Google Benchmark shows, and the others are its counters.
using Figures = std::map<std::string, double>;

struct Flags {
  std::string programs;  // the folder of allotd and allot
  double size = 1;
  bool fixed_tables = false;
};

const Flags& flags();

// A case that throws is reported with the reason, and the others still run.
void add_case(const std::string& name, const std::function<Figures()>& run);

void add_workload_cases();
void add_priced_case();
void add_c_case();
void add_limit_cases();
void add_floor_cases();
void add_redis_cases();
void add_growth_cases();
void add_stall_cases();

inline std::uint64_t scaled(std::uint64_t count) {
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(static_cast<double>(count) * flags().size), 1);
}

inline void require(bool holds, const char* otherwise) {
  if (!holds) [[unlikely]] {
    throw std::runtime_error(otherwise);
  }
}

inline double in_seconds(Clock::duration span) { return std::chrono::duration<double>(span).count(); }
inline double in_ms(Clock::duration span) { return 1000 * in_seconds(span); }

template <class Work>
Clock::duration timed(Work work) {
  const Clock::time_point start = Clock::now();
  work();
  return Clock::now() - start;
}

inline Figures rate_of(std::uint64_t count, Clock::duration took) {
  return {{"seconds", in_seconds(took)}, {"per_second", static_cast<double>(count) / in_seconds(took)}};
}

}  // namespace allot::bench
