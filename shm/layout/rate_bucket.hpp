// A rate bucket is the time at which it is next full (GCRA), so it refills by itself and cannot leak.
//
// Time is counted in ticks of 1/units microseconds. One unit then costs a whole number of ticks, the
// period in microseconds, and nothing is ever rounded.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shm/layout/counter.hpp"

namespace allot::shm {

// Rounded up, and at most `most`. The compiler's 128-bit division is a call, and seldom needed.
ALLOT_INLINE std::uint64_t divide_up(u128 dividend, std::uint64_t divisor, std::uint64_t most) {
  dividend += divisor - 1;
  if (dividend >> 64 == 0) [[likely]] {
    return std::min(static_cast<std::uint64_t>(dividend) / divisor, most);
  }
  return static_cast<std::uint64_t>(std::min<u128>(dividend / divisor, most));
}

// `units` (36 bits) every `period_ms` (28 bits).
struct Rate {
  std::uint64_t bits;

  static Rate of(std::uint64_t units, std::uint32_t period_ms) { return {units << 28 | period_ms}; }
  [[nodiscard]] std::uint64_t units() const { return std::max<std::uint64_t>(bits >> 28, 1); }
  [[nodiscard]] std::uint64_t period_us() const {
    return std::max<std::uint64_t>(bits & 0xfff'ffff, 1) * 1000;
  }
  [[nodiscard]] u128 ticks_at(std::uint64_t time_us) const { return u128{time_us} * units(); }
  [[nodiscard]] u128 cost(std::uint64_t amount) const { return u128{amount} * period_us(); }
  [[nodiscard]] std::uint64_t amount_owed(u128 debt) const {
    return divide_up(debt, period_us(), kMaxAmount);
  }
  [[nodiscard]] std::uint64_t microseconds(u128 ticks) const {
    return divide_up(ticks, units(), INT64_MAX / 2);
  }
};

// Full-at ticks (95 bits), which of the record's two rates they are counted in (1), and a version (32). The
// daemon changes a rate by writing the other one and flipping that bit in the CAS that rescales the ticks.
struct RateBucket {
  static constexpr u128 kMaxTicks = (u128{1} << 95) - 1;
  static constexpr std::uint64_t kRateBit = 1U << 31;  // of the high half
  Halves bits;

  [[nodiscard]] ALLOT_INLINE u128 full_at() const { return Halves{bits.low, bits.high & (kRateBit - 1)}; }
  [[nodiscard]] ALLOT_INLINE unsigned rate_index() const { return bits.high >> 31 & 1; }
  [[nodiscard]] u128 debt(u128 now_ticks) const { return std::max(full_at(), now_ticks) - now_ticks; }
  [[nodiscard]] ALLOT_INLINE RateBucket next(Halves full_at) const {
    if (full_at.high >= kRateBit) [[unlikely]] {
      full_at = kMaxTicks;
    }
    return {{full_at.low, (bits.high & ~(kRateBit - 1)) + kVersionStep.high + full_at.high}};
  }
  [[nodiscard]] RateBucket next_in_other_rate(u128 full_at) const {
    const Halves word = next(full_at).bits;
    return {{word.low, word.high ^ kRateBit}};
  }
};

}  // namespace allot::shm
