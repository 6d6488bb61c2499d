// Traces as inline SVG, so that the page needs no script.
#pragma once

#include "daemon/monitor/sampling/history.hpp"

namespace allot::monitor {

struct ChartLine {
  std::string label;
  const Trace* trace;
};

struct Chart {
  std::string title;
  std::vector<ChartLine> lines;
  std::string_view unit;  // "%" draws ratios against a scale of at least 100
};

struct TimeScale {
  Trace::Range range;
  std::chrono::milliseconds step;
};

std::string chart_html(const Chart& chart, TimeScale time);
// A quota's fullness, at the size of a word.
std::string sparkline_html(const Trace& trace, Trace::Range range);

// Users' text, safe in an element or a quoted attribute.
std::string html_text(std::string_view text);
// "0.25", "12", "1.5k", "18.3M"
std::string rounded(double value);

}  // namespace allot::monitor
