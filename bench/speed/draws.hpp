// The calls of a workload, drawn before the timing starts. Allot, the floor and Redis get the same ones.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace allot::bench {

inline constexpr std::uint32_t kTenants = 10'000;
inline constexpr std::size_t kInFlight = 1000;
inline constexpr std::uint64_t kCalls = 2'000'000;
inline constexpr std::uint64_t kEstimate = 4096;

// No workload reaches these limits.
inline constexpr std::uint64_t kTokenLimit = 100'000'000'000'000;
inline constexpr std::uint64_t kRequestsPerSecond = 100'000'000;
inline constexpr std::uint64_t kCallLimit = 100'000'000;

struct Draw {
  std::uint32_t tenant;
  std::uint16_t used;   // below kEstimate
  std::uint16_t spare;  // what an estimate that varies adds to kEstimate
};
using Draws = std::span<const Draw>;

// The k-th most popular tenant gets 1/k of the first one's calls. Its number says nothing of its rank.
std::vector<Draw> draw_calls(std::size_t count, std::uint32_t seed, std::uint32_t tenants = kTenants);

std::string tenant_name(std::uint32_t tenant);

}  // namespace allot::bench
