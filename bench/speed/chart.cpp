#include "bench/speed/chart.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::bench {

std::string bar_chart(const std::string& title, std::span<const Bar> bars) {
  constexpr int kTop = 48;
  constexpr int kRow = 32;
  constexpr double kLeft = 280;
  constexpr double kLongest = 370;
  const double most = std::ranges::max(bars, {}, &Bar::value).value;
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{0}" font-family="sans-serif" font-size="14">
<title>{1}</title>
<rect width="740" height="{0}" rx="6" fill="#fff"/>
<text x="16" y="28" font-weight="bold">{1}</text>
)",
      kTop + kRow * bars.size() + 6, title);
  for (int top = kTop; const Bar& bar : bars) {
    const double width = std::max(kLongest * bar.value / most, 1.0);
    svg += fmt::format(R"(<g font-weight="{}"><text x="16" y="{}">{}</text>)"
                       R"(<rect x="{}" y="{}" width="{:.0f}" height="22" fill="{}"/>)"
                       R"(<text x="{:.0f}" y="{}">{:.3g} M</text></g>)"
                       "\n",
                       bar.highlighted ? "bold" : "normal", top + 16, bar.label, kLeft, top, width,
                       bar.highlighted ? "#1a6fd4" : "#a9b1ba", kLeft + width + 8, top + 16, bar.value / 1e6);
    top += kRow;
  }
  return svg + "</svg>\n";
}

}  // namespace allot::bench
