#pragma once

#include <ctime>

#include "shm/layout/shared.hpp"
#include "shm/layout/verdict.hpp"

namespace allot::detail {

// Steady time as the daemon counts it, whatever this process's time namespace. Each thread has its own copy.
class SteadyClock {
 public:
  explicit SteadyClock(std::int64_t offset_ns);

  // The coarse clock is the cheaper, and good to a few milliseconds, which only a rate would notice.
  ALLOT_INLINE shm::Now now(bool precise = false) const {
    if (precise) {
      const std::uint64_t ns = precise_ns();
      return {ns / 1'000'000, ns / 1000};
    }
    timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    // It seldom moves, so the processor goes ahead with the last answer while it checks that.
    if (time.tv_nsec != coarse_.tv_nsec || time.tv_sec != coarse_.tv_sec) [[unlikely]] {
      coarse_ = time;
      coarse_ms_ = steady_ns(time) / 1'000'000;
    }
    return {coarse_ms_, 0};
  }

 private:
  struct Reading {
    std::uint64_t ns;
    std::uint64_t cycles_before;
    std::uint64_t cycles_after;
  };

  ALLOT_INLINE static std::uint64_t cycles() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }
  // The kernel's precise clock waits for every earlier instruction, and so for the call's cache misses. Just
  // after a reading, the time is extrapolated from the TSC instead.
  ALLOT_INLINE std::uint64_t precise_ns() const {
    const std::uint64_t elapsed = good_for_cycles_ != 0 ? cycles() - last_.cycles_after : 0;
    return elapsed < good_for_cycles_ ? last_.ns + (elapsed * ns_per_cycle_ >> 32) : read_precise_ns();
  }
  std::uint64_t read_precise_ns() const;
  [[nodiscard]] ALLOT_INLINE std::uint64_t steady_ns(const timespec& time) const {
    return time.tv_sec * 1'000'000'000 + time.tv_nsec + offset_ns_;
  }

  std::int64_t offset_ns_;
  mutable timespec coarse_{.tv_sec = -1};
  mutable std::uint64_t coarse_ms_ = 0;
  mutable Reading last_{};
  mutable std::uint64_t good_for_cycles_ = 0;
  mutable std::uint64_t ns_per_cycle_ = 0;  // times 2^32
  bool trusts_cycles_;
};

}  // namespace allot::detail
