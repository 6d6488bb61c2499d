#include "daemon/metering/queue/worker.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace allot::metering {

Worker::Worker(const char* name, Tick tick)
    : thread_([this, name, tick = std::move(tick)] {
        pthread_setname_np(pthread_self(), name);
        // On Linux both are of this thread alone. A batch thread that wakes preempts nobody.
        std::ignore = nice(5);
        const sched_param none{};
        sched_setscheduler(0, SCHED_BATCH, &none);
        run(tick);
      }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

bool Worker::post(std::string_view key, Task task, std::uint64_t cost, Bounds bounds) {
  const std::lock_guard lock(mutex_);
  if (!queue_.has_room(key, cost, bounds)) return false;
  queue_.push(key, std::move(task), cost);
  wake_.notify_one();
  return true;
}

void Worker::post(Task task) {
  const std::lock_guard lock(mutex_);
  queue_.push(key_of_principal(""), std::move(task), 0);
  wake_.notify_one();
}

void Worker::run(const Tick& tick) {
  using Clock = std::chrono::steady_clock;
  const auto has_work = [this] { return stopping_ || !queue_.empty(); };
  std::unique_lock lock(mutex_);
  for (Clock::time_point next_tick = Clock::now();;) {
    if (tick) {
      wake_.wait_until(lock, next_tick, has_work);
    } else {
      wake_.wait(lock, has_work);
    }
    if (stopping_) return;
    Task* task = queue_.empty() ? nullptr : &queue_.front();
    lock.unlock();
    const bool finished = task && (*task)();
    if (finished) *task = nullptr;  // What it holds is freed outside the lock.
    if (const Clock::time_point now = Clock::now(); tick && now >= next_tick) next_tick = now + tick();
    lock.lock();
    if (task && (!finished || queue_.pop())) queue_.end_turn();
  }
}

}  // namespace allot::metering
