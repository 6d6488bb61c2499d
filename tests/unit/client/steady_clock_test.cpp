#include "client/src/steady_clock.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <random>
#include <thread>

namespace allot::detail {
namespace {

using std::chrono::microseconds;

constexpr microseconds kOffset = std::chrono::hours(5);

std::uint64_t kernel_us() {
  return (std::chrono::steady_clock::now().time_since_epoch() + kOffset) / microseconds(1);
}

// A time that is ahead would refill a rate early. The margin is for a kernel that is slewing its clock.
TEST(SteadyClock, KeepsBetweenTheKernelsReadingsThroughBurstsAndPauses) {
  constexpr std::uint64_t kMarginUs = 20;
  const SteadyClock clock(std::chrono::nanoseconds(kOffset).count());
  std::mt19937 random(1);
  for (int burst = 0; burst < 60; ++burst) {
    for (const std::uint64_t end_us = kernel_us() + random() % 5000; kernel_us() < end_us;) {
      const std::uint64_t before_us = kernel_us();
      const shm::Now now = clock.now(true);
      const std::uint64_t after_us = kernel_us();
      ASSERT_GE(now.us + kMarginUs, before_us);
      ASSERT_LE(now.us, after_us + kMarginUs);
      ASSERT_EQ(now.ms, now.us / 1000);
    }
    std::this_thread::sleep_for(microseconds(random() % 5000));
  }
}

}  // namespace
}  // namespace allot::detail
