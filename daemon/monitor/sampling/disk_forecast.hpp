// When the ledger's disk will be full, if it goes on filling as it did in the last hour. It watches the free
// space and not the ledger, so it takes in facts, retention and other programs too.
#pragma once

#include <chrono>
#include <deque>
#include <filesystem>
#include <mutex>

#include "daemon/socket/request.hpp"

namespace allot::monitor {

// Any thread may call it.
class DiskForecast {
 public:
  using Time = std::chrono::steady_clock::time_point;

  void sample(const std::filesystem::path& folder);
  void add(Time time, std::uint64_t free_bytes);
  // Members for `allot status`.
  [[nodiscard]] server::Json status() const;

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<Time, std::uint64_t>> samples_;
};

}  // namespace allot::monitor
