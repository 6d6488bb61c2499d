// Runs a reconciliation from a thread that may block: the ledger is read there, and not by the engine.
#pragma once

#include "daemon/reconcile/comparison.hpp"
#include "daemon/runtime/core.hpp"

namespace allot::reconcile {

struct BadPosition : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Reconciler {
 public:
  explicit Reconciler(core::Core& core) : core_(core) {}

  // A durable position that covers all that clients have done.
  log::Position position_now() { return now().position; }
  // The position at that time. Throws BadPosition if retention has removed it.
  log::Position position_at(std::int64_t wall_ms);

  // Returns once any changes are durable and in the counters. Throws BadPosition, Stopped, and what the
  // ledger's reader throws; what was applied by then stands, and is not applied again by a repeat.
  std::vector<Difference> run(Scan scan, log::Position as_of, const std::stop_token& stop);

 private:
  struct Moment {
    log::Position position;
    std::int64_t wall_less_steady_ms;
    std::shared_ptr<const config::Config> config;
  };

  Moment now();
  Baseline baseline_for(const Scan& scan, log::Position as_of, log::Position end,
                        const std::stop_token& stop);
  bool advance(const std::shared_ptr<Comparison>& comparison, const Moment& read_at);

  core::Core& core_;
  std::timed_mutex one_at_a_time_;
};

}  // namespace allot::reconcile
