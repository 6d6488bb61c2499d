#include "daemon/monitor/sampling/disk_forecast.hpp"

#include <cmath>

namespace allot::monitor {
namespace {

constexpr std::chrono::hours kForecastFrom(1);
// A disk that lasts longer is not filling.
constexpr std::chrono::years kLongestForecast(100);

}  // namespace

void DiskForecast::sample(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (!error) add(std::chrono::steady_clock::now(), space.available);
}

void DiskForecast::add(Time time, std::uint64_t free_bytes) {
  const std::scoped_lock lock(mutex_);
  // Once somebody has made much room, what came before would hide for an hour that the disk fills again.
  if (!samples_.empty() && free_bytes > samples_.back().second + samples_.back().second / 4) samples_.clear();
  samples_.emplace_back(time, free_bytes);
  while (time - samples_.front().first > kForecastFrom) samples_.pop_front();
}

server::Json DiskForecast::status() const {
  const std::scoped_lock lock(mutex_);
  server::Json members{{"disk_free_bytes", nullptr}, {"disk_full_in_ms", nullptr}};
  if (samples_.empty()) return members;
  const auto [then, free_then] = samples_.front();
  const auto [now, free_now] = samples_.back();
  members["disk_free_bytes"] = free_now;
  if (free_now == 0) members["disk_full_in_ms"] = 0;
  if (free_now >= free_then) return members;
  const std::chrono::duration<double, std::milli> left =
      (now - then) * (static_cast<double>(free_now) / static_cast<double>(free_then - free_now));
  if (left < kLongestForecast) members["disk_full_in_ms"] = std::llround(left.count());
  return members;
}

}  // namespace allot::monitor
