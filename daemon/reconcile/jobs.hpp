// The config's [[reconcile]] jobs. Each has a thread, so a slow scan holds up nothing but itself.
#pragma once

#include <list>

#include "daemon/reconcile/reconciler.hpp"

namespace allot::reconcile {

class Jobs {
 public:
  struct Health {
    std::uint64_t scans = 0;          // finished since the daemon started
    std::uint64_t alerts_raised = 0;  // likewise
    std::vector<std::string> alerts;  // each stands until its job's next scan
  };

  // Commands run in `folder`.
  Jobs(Reconciler& reconciler, std::filesystem::path folder);
  ~Jobs();

  // Stops the jobs that are not among these, and starts the new ones. One caller at a time.
  void follow(const std::vector<config::ReconcileJob>& wanted);
  Health health();

 private:
  class Job;

  Reconciler& reconciler_;
  std::filesystem::path folder_;
  std::mutex mutex_;  // for `totals_`, the list, and each job's alert and due time
  Health totals_;
  std::list<Job> jobs_;
};

}  // namespace allot::reconcile
