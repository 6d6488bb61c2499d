#include "pool.hpp"

#include <csignal>
#include <thread>

namespace allot::node {

void Pool::submit(std::shared_ptr<Job> job) {
  constexpr std::size_t kMaxShortJobs = 8;
  const std::scoped_lock lock(mutex_);
  if (!job->is_long() && short_jobs_ == kMaxShortJobs) return backlog_.push_back(std::move(job));
  try {
    if (idle_threads_ <= ready_.size()) std::thread(&Pool::work, shared_from_this()).detach();
  } catch (const std::system_error& error) {
    job->message = std::string("cannot start a thread: ") + error.what();
    return report_(*job);
  }
  if (!job->is_long()) ++short_jobs_;
  ready_.push_back(std::move(job));
  changed_.notify_one();
}

void Pool::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

std::shared_ptr<Job> Pool::next_job() {
  constexpr std::chrono::seconds kIdleTime(1);
  std::unique_lock lock(mutex_);
  ++idle_threads_;
  changed_.wait_for(lock, kIdleTime, [this] { return is_closed_ || !ready_.empty(); });
  --idle_threads_;
  if (ready_.empty()) return nullptr;
  std::shared_ptr<Job> job = std::move(ready_.front());
  ready_.pop_front();
  return job;
}

void Pool::work() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), "allot");

  while (const std::shared_ptr<Job> job = next_job()) {
    job->run();
    const std::scoped_lock lock(mutex_);
    if (!job->is_long()) {
      if (backlog_.empty()) {
        --short_jobs_;
      } else {
        ready_.push_back(std::move(backlog_.front()));
        backlog_.pop_front();
      }
    }
    if (!is_closed_) report_(*job);
  }
}

}  // namespace allot::node
