#pragma once

#include "daemon/monitor/sampling/observer.hpp"

namespace allot::monitor {

inline constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// In Prometheus's text format. Each series of a trust domain has the label `domain`.
std::string metrics_text(const Views& views);

}  // namespace allot::monitor
