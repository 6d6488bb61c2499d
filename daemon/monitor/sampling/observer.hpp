// The thread that reads the engines for metrics, the status page and `allot top`. It sleeps unless it is
// asked, or keeps a history.
//
// Only that thread touches the views. Others hand it looks and the time of the next sample, under the mutex.
#pragma once

#include <condition_variable>

#include "daemon/domains/hosted_domain.hpp"
#include "daemon/monitor/sampling/health.hpp"
#include "daemon/monitor/sampling/history.hpp"
#include "daemon/monitor/sampling/statistics.hpp"

namespace allot::monitor {

// A domain as it was last read.
struct View {
  server::HostedDomain hosted;
  HealthCheck::Health health = HealthCheck::Health::ready;
  Json vitals;  // as `allot status` has them; null if the engine did not answer
  std::vector<QuotaReading> quotas;
  Statistics statistics;
  SampleHistory history;
};

using Views = std::vector<View>;  // in the order of the domains

class Observer {
 public:
  // Runs on this thread, and must not throw.
  using Look = std::function<void(const Views& views)>;

  Observer(const server::Domains& hosted_domains, std::function<Json()> more_status);

  // From now on it samples, and judges health by `check`, which must outlive it.
  void keep_history(const HealthCheck& check);
  // From any thread. `look` sees figures that were read after this call. False if too many are waiting.
  [[nodiscard]] bool show(Look look);

 private:
  struct Work {
    std::vector<Look> looks;
    bool sample = false;
  };

  void run(const std::stop_token& stop);
  Work await_work(const std::stop_token& stop);
  void refresh(View& view, const Work& work);
  void read_figures(View& view);

  std::function<Json()> more_status_;
  Views views_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<Look> waiting_;
  std::atomic<const HealthCheck*> check_ = nullptr;
  std::optional<Clock::time_point> sample_at_;
  std::jthread thread_;
};

}  // namespace allot::monitor
