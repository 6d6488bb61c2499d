#pragma once

#include <cstddef>
#include <string_view>

namespace allot::text {

// How many bytes must be added, removed or replaced. It finds what a mistyped name was meant to be.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace allot::text
