#include "client/src/steady_clock.hpp"

#include <algorithm>
#include <fstream>
#include <string>
#include <utility>

namespace allot::detail {
namespace {

// The kernel keeps time by the counter only while it runs evenly, and alike on every core.
bool kernel_trusts_cycles() {
  std::string source;
#ifndef ALLOT_SIMULATION
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
#endif
  return source == "tsc";
}

void finish_earlier_instructions() {
#ifdef __x86_64__
  __builtin_ia32_lfence();
#endif
}

}  // namespace

SteadyClock::SteadyClock(std::int64_t offset_ns)
    : offset_ns_(offset_ns), trusts_cycles_(kernel_trusts_cycles()) {}

// A reading is extrapolated for only some ten microseconds, so even the kernel's steepest slew leaves the
// result within a few. A thread's own delay between reading the time and its CAS can be longer.
std::uint64_t SteadyClock::read_precise_ns() const {
  constexpr std::uint64_t kLongestReading = 1 << 10;
  constexpr std::uint64_t kFurthestAhead = 1 << 15;
  timespec time;
  const std::uint64_t before = trusts_cycles_ ? cycles() : 0;
  clock_gettime(CLOCK_MONOTONIC, &time);
  if (!trusts_cycles_) return steady_ns(time);
  finish_earlier_instructions();
  const Reading earlier = std::exchange(last_, {steady_ns(time), before, cycles()});
  const std::uint64_t span = last_.cycles_after - earlier.cycles_before;
  const bool is_exact_enough = last_.cycles_after - before <= kLongestReading &&
                               earlier.cycles_after - earlier.cycles_before <= kLongestReading;
  // A longer span may have had a suspend in it, and the next call is unlikely to come in time.
  good_for_cycles_ = is_exact_enough && span <= 4 * kFurthestAhead ? std::min(2 * span, kFurthestAhead) : 0;
  if (good_for_cycles_ != 0) ns_per_cycle_ = ((last_.ns - earlier.ns) << 32) / span;
  return last_.ns;
}

}  // namespace allot::detail
