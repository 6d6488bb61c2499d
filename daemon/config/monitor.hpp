// [monitor]: what metrics and the status page show.
#pragma once

#include <chrono>
#include <cstdint>

namespace allot::config {

struct MonitorSettings {
  std::uint32_t max_quotas = 500;  // that have series of their own, in each domain
  std::chrono::milliseconds sample_every = std::chrono::seconds(10);
};

class Section;

MonitorSettings read_monitor(const Section& section);

}  // namespace allot::config
