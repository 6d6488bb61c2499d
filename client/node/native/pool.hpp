// The threads that run jobs. libuv's pool has four, which a few waits would take from files and DNS.
//
// 1. A long job gets a thread at once, because a waiter keeps its place in a queue only while its call lasts.
// 2. Other jobs run a few at a time, and the rest stand in a backlog.
// 3. Threads share ownership of the pool, so nobody joins them. Idle ones end, and give their journals back.
// 4. `mutex_` guards every member. `report_` is called under it, and so never after `close` has returned.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "job.hpp"

namespace allot::node {

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(std::function<void(Job&)> report) : report_(std::move(report)) {}

  // If no thread can be had, the job is reported as unavailable.
  void submit(std::shared_ptr<Job> job);
  void close();

 private:
  void work();
  std::shared_ptr<Job> next_job();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void(Job&)> report_;
  std::deque<std::shared_ptr<Job>> ready_;  // each has a thread on its way
  std::deque<std::shared_ptr<Job>> backlog_;
  std::size_t idle_threads_ = 0;
  std::size_t short_jobs_ = 0;  // ready or running
  bool is_closed_ = false;
};

}  // namespace allot::node
