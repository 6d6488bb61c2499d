// Keeps this host's plans and price list as etcd has them, by reloading the config that is in force with
// those in it. Any thread may call it.
//
// 1. A plan's record is replaced only by one with a higher sequence, by compare-and-swap, and is never
//    erased. So whoever finds in etcd less than it knows has found a loss, and gives back what it has.
// 2. This host takes no record with a lower sequence than its own, so reads may overtake one another.
// 3. The copy on disk is written before the plans are put in force.
// 4. The first two also hold for the price list, whose sequence is the time of its last change.
#pragma once

#include <condition_variable>

#include "daemon/domains/hosting.hpp"
#include "daemon/etcd/watcher.hpp"
#include "daemon/fleet/terms.hpp"

namespace allot::fleet {

class Plans {
 public:
  // `on_change` is called once other plans are in force.
  Plans(Cluster& cluster, domains::Hosting& hosting, std::function<void()> on_change);
  ~Plans() { stop(); }

  // Afterwards it has no thread. From the thread that made it.
  void stop();

  // The host has reached etcd again, which may have lost some of its history; or its file has changed.
  void read_again();
  // Afterwards etcd has all that this host knew, and the plans of its file that the fleet lacked; and this
  // host has what etcd had. It blocks, and throws if etcd is out of reach or the reload fails.
  void catch_up();
  // Since the daemon started.
  [[nodiscard]] bool has_read() const { return revision_ >= 0; }
  // The plans and prices in force have all that etcd had by then. Negative before the first read.
  [[nodiscard]] Revision revision() const { return revision_; }

  // By `plan_label`: those of the file that the fleet overrules, and those of the fleet that are not in
  // force.
  [[nodiscard]] Disagreements disagreements() const;
  // Logs those that are new.
  void log_disagreements();

 private:
  struct Stored {
    config::FleetPlans plans;
    std::optional<config::PriceList> prices = config::PriceList();  // empty if it cannot be read
    Revision revision = 0;                                          // of the last change
  };

  void run();
  void watch_from_now(Etcd& etcd);
  Stored exchange(Etcd& etcd);
  void adopt(const Stored& stored);
  void tell(bool& news);

  Cluster& cluster_;
  const Keys keys_;
  domains::Hosting& hosting_;
  const std::function<void()> on_change_;
  std::atomic<Revision> revision_ = -1;

  std::mutex adopting_;  // guards the next two, and is held while `known_` changes
  config::FleetPlans saved_;
  Disagreements logged_;

  mutable std::mutex mutex_;  // guards down to `stopping_`
  config::FleetPlans known_;  // ahead of those in force only while a reload is under way or fails
  std::string failure_;       // of the last reload
  bool must_watch_ = true;
  bool must_read_ = false;
  bool stopping_ = false;
  std::condition_variable wake_;

  Etcd etcd_;  // these two are its thread's own
  std::optional<Watcher> watcher_;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

// As they are in force: `plan`, and `terms` or `problem`.
Json plan_rows(const config::Config& config);
// In words, whatever its state.
std::string describe_plan(const config::Config& config, const std::string& name);

}  // namespace allot::fleet
