// The thread that reads the engines for metrics, the status page and `allot top`. It sleeps unless it is
// asked, or keeps a history.
//
// Only that thread touches the views. Others hand it looks and the time of the next sample, under the mutex.
#pragma once

#include <condition_variable>

#include "daemon/domains/site.hpp"
#include "daemon/monitor/sampling/census.hpp"
#include "daemon/monitor/sampling/history.hpp"
#include "daemon/monitor/sampling/pulse.hpp"

namespace allot::monitor {

// A site as it was last read.
struct View {
  server::Site site;
  Pulse::Health health = Pulse::Health::ready;
  Json vitals;  // as `allot status` has them; null if the engine did not answer
  std::vector<QuotaReading> quotas;
  Census census;
  History history;
};

using Views = std::vector<View>;  // in the order of the sites

class Observer {
 public:
  // Runs on this thread, and must not throw.
  using Look = std::function<void(const Views& views)>;

  Observer(const server::Sites& sites, std::function<Json()> more_status);

  // From now on it samples, and judges health by `pulse`, which must outlive it.
  void keep_history(const Pulse& pulse);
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
  std::atomic<const Pulse*> pulse_ = nullptr;
  std::optional<Clock::time_point> sample_at_;
  std::jthread thread_;
};

}  // namespace allot::monitor
