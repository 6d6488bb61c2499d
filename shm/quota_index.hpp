// Finds a record by its name's digest. Only the daemon writes the index. A reader that races with it may miss
// a record that is there, and then asks the daemon; it never takes a wrong one.
#pragma once

#include <optional>

#include "shm/segment.hpp"

namespace allot::shm {

struct FoundQuota {
  std::uint32_t quota;
  Route route;
};

std::optional<FoundQuota> find_quota(const Segment& segment, Digest name);

}  // namespace allot::shm
