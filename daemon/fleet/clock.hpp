// The fleet's time: the median of this host's wall clock and those of a few others, which they write to etcd.
// A reading can only arrive late, and of two middle clocks the earlier counts, so errors delay a window.
#pragma once

#include <deque>
#include <mutex>

#include "daemon/fleet/records.hpp"

namespace allot::fleet {

// This host's two clocks at one moment.
struct Instant {
  std::int64_t wall_ms = 0;
  std::int64_t steady_ms = 0;

  static Instant now();
};

// Any thread may call it.
class FleetClock {
 public:
  // A reading that has just been written.
  void hear(const ClockRecord& reading, Instant now);
  // All the readings that etcd has, each written up to its `every_ms` ago.
  void survey(const std::vector<ClockRecord>& readings, Instant now);
  // How far this host's wall clock is ahead of the fleet's. It moves in steps, and is zero if it is small.
  std::int64_t skew_ms(Instant now);

 private:
  struct Peer {
    // Its wall clock less our steady one, so that a step of our own wall clock shows at once.
    std::deque<std::int64_t> offsets_ms;
    std::int64_t last_wall_ms = 0;
    std::optional<std::int64_t> heard_at_ms;
  };

  std::mutex mutex_;
  std::map<std::string, Peer> peers_;
  std::int64_t skew_ms_ = 0;
};

}  // namespace allot::fleet
