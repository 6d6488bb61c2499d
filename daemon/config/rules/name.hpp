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

// By whole parts: "a/b" is under "a", and "ab" is not.
bool is_at_or_under(std::string_view name, std::string_view prefix);
// Whether some name that matches `pattern`, whose parts may be `*`, is at or under `prefix`.
bool can_lie_under(std::string_view pattern, std::string_view prefix);

}  // namespace allot::config
