#include "daemon/config/toml/nesting.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/toml/error.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::config {
namespace {

// The offset after the string that opens at `at`.
std::size_t end_of_string(std::string_view toml, std::size_t at) {
  const char quote = toml[at];
  const std::string three(3, quote);
  const bool multi_line = toml.substr(at).starts_with(three);
  for (at += multi_line ? 3 : 1; at < toml.size(); ++at) {
    if (quote == '"' && toml[at] == '\\') {
      ++at;
    } else if (!multi_line && (toml[at] == quote || toml[at] == '\n')) {
      return at + 1;
    } else if (multi_line && toml.substr(at).starts_with(three)) {
      return std::min(toml.find_first_not_of(quote, at), at + 5);  // its text may end with two quotes
    }
  }
  return toml.size();
}

}  // namespace

void check_nesting(std::string_view toml, const std::string& file_name) {
  std::size_t dots = 0;
  std::size_t depth = 0;
  for (std::size_t at = 0; at < toml.size();) {
    const char c = toml[at];
    if (c == '.') ++dots;
    if (c == '=' || c == ',' || c == '\n') dots = 0;
    if (c == '[' || c == '{') ++depth;
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (dots >= kMaxKeyParts || depth > kMaxNesting) {
      throw ConfigError(
          fmt::format("{}:{}", text::printable(file_name), 1 + std::ranges::count(toml.substr(0, at), '\n')),
          depth > kMaxNesting ? fmt::format("arrays and tables may nest {} deep", kMaxNesting)
                              : fmt::format("a key may have {} parts", kMaxKeyParts));
    }
    at = c == '#' ? toml.find('\n', at) : c == '"' || c == '\'' ? end_of_string(toml, at) : at + 1;
  }
}

}  // namespace allot::config
