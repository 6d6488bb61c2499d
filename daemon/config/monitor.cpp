#include "daemon/config/monitor.hpp"

#include "daemon/config/section.hpp"

namespace allot::config {

MonitorSettings read_monitor(const Section& section) {
  section.allow({});
  return {};
}

}  // namespace allot::config
