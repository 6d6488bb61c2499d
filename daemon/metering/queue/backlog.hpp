#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>

namespace allot::metering {

// When each piece of work that is not yet done arrived, by the wall clock. Any thread may call it.
class Backlog {
 public:
  using Ticket = std::multiset<std::int64_t>::iterator;

  Ticket enter();
  void leave(Ticket ticket);
  std::optional<std::int64_t> oldest_ms() const;
  [[nodiscard]] bool empties_within(std::chrono::seconds patience);

 private:
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::multiset<std::int64_t> arrivals_ms_;
};

}  // namespace allot::metering
