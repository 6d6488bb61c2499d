#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace allot {

// Returns false, and early, once a stop has been requested.
inline bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::steady_clock::duration length) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, length, [&] { return stop.stop_requested(); });
}

}  // namespace allot
