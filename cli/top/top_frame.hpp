// Lays a sample out as lines.
#pragma once

#include "cli/common/screen.hpp"
#include "cli/top/top_sample.hpp"

namespace allot::cli {

// What a quota's children are ordered by.
inline constexpr std::array<const char*, 4> kTopOrders{"usage", "grants", "refusals", "name"};

struct TopLayout {
  std::string order;
  std::size_t width = 100;
  std::optional<std::size_t> height;  // without it, every row and no keys
  std::size_t first_row = 0;
};

// Brings `first_row` within the rows that there are.
std::vector<ScreenLine> top_frame(const TopSample& sample, TopLayout& layout);

}  // namespace allot::cli
