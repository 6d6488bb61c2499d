#pragma once

#include <fmt/core.h>

#include <allot/allot.hpp>
#include <thread>

#include "bench/harness/daemon.hpp"

namespace allot::bench {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Each prints its figures, and returns whether they meet their targets.
bool measure_guarantee();
bool measure_weights();
bool measure_wake_up();

inline double in_ms(Clock::duration span) { return std::chrono::duration<double, std::milli>(span).count(); }

}  // namespace allot::bench
