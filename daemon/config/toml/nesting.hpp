// toml++ recurses once for each part of a dotted key, with no limit, so a long one overflows the stack.
#pragma once

#include <string>
#include <string_view>

namespace allot::config {

inline constexpr std::size_t kMaxKeyParts = 16;
inline constexpr std::size_t kMaxNesting = 16;  // of arrays and inline tables

// Throws ConfigError, with the line, past either limit. Text that is not TOML is left for the parser to
// refuse.
void check_nesting(std::string_view toml, const std::string& file_name);

}  // namespace allot::config
