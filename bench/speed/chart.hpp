#pragma once

#include <span>
#include <string>

namespace allot::bench {

struct Bar {
  std::string label;
  double value;
  bool highlighted;
};

// An SVG image, on a linear scale.
std::string bar_chart(const std::string& title, std::span<const Bar> bars);

}  // namespace allot::bench
