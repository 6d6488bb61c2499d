#include "daemon/fleet/clock.hpp"

#include <algorithm>

#include "daemon/clock/wall_clock.hpp"

namespace allot::fleet {
namespace {

constexpr std::size_t kReadingsKept = 3;
constexpr std::int64_t kSkewStepMs = 100;
// A host that has gone still counts for this long, so that a skewed one is not left alone by an outage.
constexpr std::int64_t kPeerRememberedMs = 60'000;

}  // namespace

Instant Instant::now() {
  return {wall_clock::now_ms(),
          std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1)};
}

void FleetClock::hear(const ClockRecord& reading, Instant now) {
  const std::scoped_lock lock(mutex_);
  Peer& peer = peers_[reading.host];
  if (!peer.heard_at_ms) peer.offsets_ms.clear();
  peer.offsets_ms.push_back(reading.wall_ms - now.steady_ms);
  if (peer.offsets_ms.size() > kReadingsKept) peer.offsets_ms.pop_front();
  peer.last_wall_ms = reading.wall_ms;
  peer.heard_at_ms = now.steady_ms;
}

void FleetClock::survey(const std::vector<ClockRecord>& readings, Instant now) {
  const std::scoped_lock lock(mutex_);
  for (const ClockRecord& reading : readings) {
    Peer& peer = peers_[reading.host];
    const bool heard = peer.heard_at_ms && now.steady_ms - *peer.heard_at_ms < kPeerRememberedMs;
    if (heard || (!peer.offsets_ms.empty() && peer.last_wall_ms == reading.wall_ms)) continue;
    const std::int64_t ahead_ms = now.wall_ms - reading.wall_ms;
    const bool may_agree = ahead_ms >= 0 && ahead_ms <= reading.every_ms + kSkewStepMs;
    peer = {{(may_agree ? now.wall_ms : reading.wall_ms) - now.steady_ms}, reading.wall_ms};
  }
  std::erase_if(peers_, [&](const auto& named) {
    const std::optional<std::int64_t>& heard_at_ms = named.second.heard_at_ms;
    return std::ranges::count(readings, named.first, &ClockRecord::host) == 0 &&
           (!heard_at_ms || now.steady_ms - *heard_at_ms >= kPeerRememberedMs);
  });
}

std::int64_t FleetClock::skew_ms(Instant now) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::int64_t> clocks{now.wall_ms};
  for (const auto& [host, peer] : peers_) clocks.push_back(now.steady_ms + std::ranges::max(peer.offsets_ms));
  std::ranges::sort(clocks);
  const std::int64_t measured = now.wall_ms - clocks[(clocks.size() - 1) / 2];
  if (std::abs(measured) < kSkewStepMs) return skew_ms_ = 0;
  if (std::abs(measured - skew_ms_) >= kSkewStepMs) skew_ms_ = measured;
  return skew_ms_;
}

}  // namespace allot::fleet
