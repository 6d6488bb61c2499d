#include "daemon/metering/queue/ingest_priority.hpp"

#include <algorithm>

namespace allot::metering {
namespace {

constexpr std::chrono::microseconds kShortestRun(150);
constexpr std::chrono::microseconds kShortestPause(10);  // the kernel adds 50 of slack
constexpr std::chrono::minutes kClaimsExpectedFor(1);

struct Pauses {
  IngestPriority::Clock::time_point last_ended;
  IngestPriority::Clock::duration earned{};  // as of then
};

}  // namespace

void IngestPriority::claim() {
  const std::lock_guard lock(mutex_);
  ++claims_;
  expected_until_ = Clock::now() + kClaimsExpectedFor;
}

void IngestPriority::release() {
  const std::lock_guard lock(mutex_);
  if (--claims_ == 0) released_.notify_all();
}

bool IngestPriority::give_way() {
  thread_local Pauses pauses;
  const Clock::time_point began = Clock::now();
  if (began - pauses.last_ended < kShortestRun) return false;
  const Clock::duration earned =
      std::min<Clock::duration>(pauses.earned + 2 * (began - pauses.last_ended), kLongestPause);
  std::unique_lock lock(mutex_);
  if (began >= expected_until_ || earned <= Clock::duration::zero()) return false;
  if (claims_ == 0) released_.wait_for(lock, kShortestPause);
  released_.wait_until(lock, began + earned, [this] { return claims_ == 0; });
  const Clock::time_point ended = Clock::now();
  pauses = {ended, earned - (ended - began)};
  return true;
}

}  // namespace allot::metering
