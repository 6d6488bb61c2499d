// Finds a record by its name's digest. Only the daemon writes the index. A reader that races with it may miss
// a record that is there, and then asks the daemon; it never takes a wrong one.
#pragma once

#include <optional>

#include "shm/layout/segment.hpp"

namespace allot::shm {

inline constexpr unsigned kMaxNameChain = 256;

// Linear hashing: each new bucket takes its names from one older bucket, so the index grows with the records.
inline std::uint32_t name_bucket(Digest name, std::uint32_t buckets) {
  const std::uint32_t round = std::bit_ceil(buckets);
  const auto bucket = static_cast<std::uint32_t>(name.low) & (round - 1);
  return bucket < buckets ? bucket : bucket - round / 2;
}

struct FoundQuota {
  std::uint32_t quota;
  CallPlan plan;
};

std::optional<FoundQuota> find_quota(const Segment& segment, Digest name);

}  // namespace allot::shm
