#pragma once

#include "daemon/metering/queue/fair_queue.hpp"

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace allot::metering {

// A queue's key for work that is no tenant's. No tenant's name has a control character.
inline std::string key_of_principal(const std::string& name) { return '\n' + name; }

// A thread for bulk work, which serves its keys in turn and gives way to the daemon's other threads.
class Worker {
 public:
  // Does a slice of work, and returns whether it is finished. It must not throw.
  using Task = std::function<bool()>;

  // Runs between tasks, and returns how long after its start the next is due.
  using Tick = std::function<std::chrono::milliseconds()>;

  explicit Worker(const char* name, Tick tick = {});
  // Waits for the running slice, and drops the rest.
  ~Worker();

  [[nodiscard]] bool post(std::string_view key, Task task, std::uint64_t cost, Bounds bounds);
  // For the daemon's own work, which is never refused.
  void post(Task task);

 private:
  void run(const Tick& tick);

  std::mutex mutex_;
  std::condition_variable wake_;
  FairQueue<Task> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace allot::metering
