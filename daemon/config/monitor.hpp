// [monitor]: what metrics and the status page show.
#pragma once

namespace allot::config {

struct MonitorSettings {};

class Section;

MonitorSettings read_monitor(const Section& section);

}  // namespace allot::config
