#include "daemon/monitor/chart.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <cmath>

#include "base/text/printable.hpp"
#include "base/text/units.hpp"

namespace allot::monitor {
namespace {

// A young daemon's few points still fill a chart.
std::size_t span_for(std::size_t points) {
  for (const std::size_t span : {30, 60, 120, 180}) {
    if (points <= span) return span;
  }
  return Trace::kPoints;
}

double peak_of(const std::deque<float>& points, std::size_t first, std::size_t end) {
  double peak = NAN;
  for (std::size_t i = first; i < end; ++i) peak = std::fmax(peak, points[i]);
  return peak;
}

double round_top(double peak) {
  const double power = std::pow(10, std::floor(std::log10(peak)));
  for (const double step : {1, 2, 3, 4, 6, 8}) {
    if (peak <= step * power) return step * power;
  }
  return 10 * power;
}

// In a box of 1000 by 100, with the present at the right. Each `stride` points are drawn as their peak.
std::string path_of(const std::deque<float>& points, std::size_t span, double top, std::size_t stride) {
  std::string path;
  bool drawing = false;
  for (std::size_t age = 0; age < points.size(); age += stride) {
    const std::size_t end = points.size() - age;
    const double value = peak_of(points, end - std::min(end, stride), end);
    if (!std::isnan(value)) {
      // "h0" makes a lone point a dot.
      path += fmt::format("{}{:.0f} {:.1f}{}", drawing ? 'L' : 'M',
                          1000 - 1000.0 * static_cast<double>(age) / static_cast<double>(span),
                          100 - 100 * std::clamp(value / top, 0.0, 1.0), drawing ? "" : "h0");
    }
    drawing = !std::isnan(value);
  }
  return path;
}

constexpr std::string_view kSvg = R"(<svg viewBox="0 0 1000 100" preserveAspectRatio="none" role="img")";

}  // namespace

std::string html_text(std::string_view text) {
  return absl::StrReplaceAll(
      text::printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string rounded(double value) {
  if (std::isnan(value)) return "–";
  if (value < 0.005) return "0";
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t prefix = 0;
  for (; value >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{:.{}g}{}", value, value < 1 ? 2 : 3, kPrefixes[prefix]);
}

std::string chart_html(const Chart& chart, TimeScale time) {
  const double factor = chart.unit == "%" ? 100 : 1;
  double peak = 1;
  std::size_t longest = 0;
  for (const ChartLine& line : chart.lines) {
    const std::deque<float>& points = line.trace->points(time.range);
    peak = std::fmax(peak, peak_of(points, 0, points.size()));
    longest = std::max(longest, points.size());
  }
  const double top = round_top(peak);
  const std::size_t span = span_for(longest);
  std::string paths;
  std::string legend;
  for (std::size_t i = 0; i < chart.lines.size(); ++i) {
    const Trace& trace = *chart.lines[i].trace;
    const std::deque<float>& recent = trace.points(Trace::Range::recent);
    paths.insert(0, fmt::format(R"(<path class="line c{}" d="{}"/>)", i,
                                path_of(trace.points(time.range), span, top, 1)));
    legend += fmt::format(R"(<li><i class="c{}"></i><bdi>{}</bdi> <b>{}{}</b></li>)", i,
                          html_text(chart.lines[i].label),
                          rounded(recent.empty() ? NAN : factor * recent.back()), chart.unit);
  }
  const auto level = [&](double share) { return rounded(factor * top * share) + std::string(chart.unit); };
  const auto ago = [&](std::size_t steps) {
    return text::format_duration(time.step * static_cast<std::int64_t>(steps));
  };
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><div class="plot">)"
      R"(<div class="y"><span>{1}</span><span>{2}</span><span>0</span></div>)"
      R"({3} aria-label="{0}"><path class="grid" d="M0 0h1000M0 50h1000M0 100h1000"/>{4}</svg>)"
      R"(<div class="x"><span>{5} ago</span><span>{6}</span><span>now</span></div></div><ul>{7}</ul></figure>)",
      chart.title, level(1), level(0.5), kSvg, paths, ago(span), ago(span / 2), legend);
}

std::string sparkline_html(const Trace& trace, Trace::Range range) {
  constexpr std::size_t kSparkPoints = 30;
  const std::deque<float>& points = trace.points(range);
  const std::size_t span = span_for(points.size());
  return fmt::format(R"({} aria-label="Usage over time"><path class="line c0" d="{}"/></svg>)", kSvg,
                     path_of(points, span, 1, span / kSparkPoints));
}

}  // namespace allot::monitor
