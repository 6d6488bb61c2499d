#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace allot::config {

inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxNameParts = 8;

// Why `name` cannot name a quota, as a clause such as "it has an empty part".
std::optional<std::string> name_problem(std::string_view name);

std::vector<std::string_view> name_parts(std::string_view name);

}  // namespace allot::config
