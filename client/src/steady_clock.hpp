#pragma once

#include <ctime>

#include "shm/layout/shared.hpp"
#include "shm/layout/verdict.hpp"

namespace allot::detail {

// Steady time as the daemon counts it, whatever this process's time namespace. Each thread has its own copy.
class SteadyClock {
 public:
  explicit SteadyClock(std::int64_t offset_ns) : offset_ns_(offset_ns) {}

  // The coarse clock is seven times cheaper and good to a few milliseconds, which only a rate would notice.
  // It seldom moves, so the processor goes ahead with the last answer while it checks that.
  ALLOT_INLINE shm::Now now(bool precise = false) const {
    timespec time;
    clock_gettime(precise ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE, &time);
    if (precise) return {steady_ns(time) / 1'000'000, steady_ns(time) / 1000};
    if (time.tv_nsec != coarse_.tv_nsec || time.tv_sec != coarse_.tv_sec) [[unlikely]] {
      coarse_ = time;
      coarse_ms_ = steady_ns(time) / 1'000'000;
    }
    return {coarse_ms_, 0};
  }

 private:
  [[nodiscard]] ALLOT_INLINE std::uint64_t steady_ns(const timespec& time) const {
    return time.tv_sec * 1'000'000'000 + time.tv_nsec + offset_ns_;
  }

  std::int64_t offset_ns_;
  mutable timespec coarse_{.tv_sec = -1};
  mutable std::uint64_t coarse_ms_ = 0;
};

}  // namespace allot::detail
