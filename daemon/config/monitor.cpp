#include "daemon/config/monitor.hpp"

#include "daemon/config/section.hpp"

namespace allot::config {

MonitorSettings read_monitor(const Section& section) {
  section.allow({"max_quotas", "sample_every"});
  MonitorSettings monitor;
  monitor.max_quotas =
      static_cast<std::uint32_t>(section.integer("max_quotas", 0, 10'000).value_or(monitor.max_quotas));
  monitor.sample_every =
      section.duration("sample_every", std::chrono::milliseconds(100), std::chrono::hours(1))
          .value_or(monitor.sample_every);
  return monitor;
}

}  // namespace allot::config
