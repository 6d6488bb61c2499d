#include "daemon/config/rules/name.hpp"

#include "base/text/printable.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::config {

std::optional<std::string> name_problem(std::string_view name) {
  if (name.empty()) return "it is empty";
  if (name.size() > kMaxNameBytes) return fmt::format("it is longer than {} bytes", kMaxNameBytes);
  if (name.starts_with('/') || name.ends_with('/') || name.find("//") != std::string_view::npos) {
    return "it has an empty part";
  }
  if (static_cast<std::size_t>(std::ranges::count(name, '/')) >= kMaxNameParts) {
    return fmt::format("it has more than {} parts", kMaxNameParts);
  }
  if (!text::is_utf8(name)) return "it is not valid UTF-8";
  if (text::has_control_character(name)) return "it has a control character";
  return std::nullopt;
}

std::vector<std::string_view> name_parts(std::string_view name) {
  std::vector<std::string_view> parts;
  for (std::size_t slash = 0; slash != std::string_view::npos; name.remove_prefix(slash + 1)) {
    slash = name.find('/');
    parts.push_back(name.substr(0, slash));
  }
  return parts;
}

bool is_at_or_under(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && (name.size() == prefix.size() || name[prefix.size()] == '/');
}

bool can_lie_under(std::string_view pattern, std::string_view prefix) {
  const std::vector<std::string_view> wanted = name_parts(prefix);
  const std::vector<std::string_view> parts = name_parts(pattern);
  return parts.size() >= wanted.size() && std::equal(wanted.begin(), wanted.end(), parts.begin(),
                                                     [](std::string_view fixed, std::string_view part) {
                                                       return part == "*" || part == fixed;
                                                     });
}

}  // namespace allot::config
