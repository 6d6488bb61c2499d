#pragma once

#include <cstdint>

namespace allot::lending {

// The difference, or zero where that would be negative.
constexpr std::uint64_t saturating_sub(std::uint64_t value, std::uint64_t by) {
  return value > by ? value - by : 0;
}

}  // namespace allot::lending
