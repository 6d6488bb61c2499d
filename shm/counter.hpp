// The packed counter: committed (48 bits), reserved (48) and version (32), from the lowest bit up.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shm/shared.hpp"

namespace allot::shm {

inline constexpr std::uint64_t kMaxAmount = (std::uint64_t{1} << 48) - 1;
inline constexpr u128 kVersionStep = u128{1} << 96;

ALLOT_INLINE std::uint32_t version_of(u128 word) { return static_cast<std::uint32_t>(word >> 96); }

// Versions wrap, so they compare by signed difference.
constexpr bool at_or_before(std::uint32_t version, std::uint32_t other) {
  return static_cast<std::int32_t>(version - other) <= 0;
}

struct Counter {
  u128 bits;

  static Counter of(std::uint64_t committed, std::uint64_t reserved, std::uint32_t version) {
    return {(committed & kMaxAmount) | u128{reserved & kMaxAmount} << 48 | u128{version} << 96};
  }
  // The sum stays within the cap, so that no commit can carry out of its field. A figure that has wrapped
  // below zero counts as zero.
  static Counter capped(std::uint64_t committed, std::uint64_t reserved, std::uint32_t version) {
    const auto within = [](std::uint64_t value, std::uint64_t cap) {
      return value >> 63 != 0 ? 0 : std::min(value, cap);
    };
    reserved = within(reserved, kMaxAmount);
    return of(within(committed, kMaxAmount - reserved), reserved, version);
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t committed() const {
    return static_cast<std::uint64_t>(bits) & kMaxAmount;
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t reserved() const {
    return static_cast<std::uint64_t>(bits) >> 48 | static_cast<std::uint64_t>(bits >> 64) << 32 >> 16;
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t used() const { return committed() + reserved(); }
  [[nodiscard]] ALLOT_INLINE std::uint32_t version() const { return version_of(bits); }
};

// What a step adds to the word. The version is on top so that its carry falls off the end.
ALLOT_INLINE u128 taking(std::uint64_t amount) { return kVersionStep + (u128{amount} << 48); }
ALLOT_INLINE u128 giving_back(std::uint64_t reserved, std::uint64_t committed) {
  return kVersionStep - (u128{reserved} << 48) + committed;
}

// Fails every CAS that was prepared before now, and returns a version that is later than theirs. Losing the
// race does as well, since whoever won has changed the version: so no client can keep the daemon here.
inline std::uint32_t fence(WideWord& word) {
  const u128 seen = word.load();
  word.replace(seen, seen + kVersionStep);
  return version_of(seen) + 1;
}

}  // namespace allot::shm
