// The packed counter: committed (48 bits), reserved (48) and version (32), from the lowest bit up.
//
// A grant keeps the sum of the two figures within 48 bits. Only the daemon's charges take it further, and
// `committed` then stays at its top, so that it never shows less than it can.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shm/layout/shared.hpp"

namespace allot::shm {

inline constexpr std::uint64_t kMaxAmount = (std::uint64_t{1} << 48) - 1;
inline constexpr Halves kVersionStep{0, std::uint64_t{1} << 32};

ALLOT_INLINE std::uint32_t version_of(Halves word) { return static_cast<std::uint32_t>(word.high >> 32); }

// Versions wrap, so they compare by signed difference.
constexpr bool at_or_before(std::uint32_t version, std::uint32_t other) {
  return static_cast<std::int32_t>(version - other) <= 0;
}

// Units where they lie in the word.
ALLOT_INLINE Halves as_reserved(std::uint64_t amount) { return {amount << 48, amount >> 16}; }
ALLOT_INLINE Halves as_committed(std::uint64_t amount) { return {amount, 0}; }

struct Counter {
  Halves bits;

  static Counter of(std::uint64_t committed, std::uint64_t reserved, std::uint32_t version) {
    return {(committed & kMaxAmount) | u128{reserved & kMaxAmount} << 48 | u128{version} << 96};
  }
  // A figure that has wrapped below zero counts as zero.
  static Counter capped(std::uint64_t committed, std::uint64_t reserved, std::uint32_t version) {
    const auto within = [](std::uint64_t value) {
      return value >> 63 != 0 ? 0 : std::min(value, kMaxAmount);
    };
    return of(within(committed), within(reserved), version);
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t committed() const { return bits.low & kMaxAmount; }
  [[nodiscard]] ALLOT_INLINE std::uint64_t reserved() const {
    return bits.low >> 48 | std::uint64_t{static_cast<std::uint32_t>(bits.high)} << 16;
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t used() const { return committed() + reserved(); }
  [[nodiscard]] ALLOT_INLINE std::uint32_t version() const { return version_of(bits); }

  // The word after a step. The version is on top so that its carry falls off the end.
  [[nodiscard]] ALLOT_INLINE Counter taken(Halves units) const {
    return {bits.plus({units.low, units.high + kVersionStep.high})};
  }
  [[nodiscard]] ALLOT_INLINE Counter settled(std::uint64_t held, std::uint64_t spent) const {
    const Halves units = as_reserved(held);
    const std::uint64_t low = bits.low + std::min(spent, ~bits.low & kMaxAmount);
    return {{low - units.low,
             bits.high + kVersionStep.high - units.high - static_cast<std::uint64_t>(low < units.low)}};
  }
  // For a consume that lost.
  [[nodiscard]] Counter unspent(std::uint64_t amount) const {
    return {bits + kVersionStep - (committed() == kMaxAmount ? 0 : std::min(amount, committed()))};
  }
};

// A call whose names share a level prepares a CAS on its word for each, and each expects what the last wrote.
inline constexpr unsigned kMostPreparedSteps = 8;

// Fails every CAS that was prepared before now and has not landed, and returns a version that is no earlier
// than theirs. Losing the race that many times does as well, so no client can keep the daemon here.
inline std::uint32_t fence(WideWord& word) {
  for (unsigned losses = 1;; ++losses) {
    const u128 seen = word.load();
    if (word.replace(seen, seen + kVersionStep) || losses == kMostPreparedSteps ||
        !in_place(Safeguard::repeated_fence))
      return version_of(seen) + 1;
  }
}

}  // namespace allot::shm
