// Quota names from parts, for text that a user chose.
#pragma once

#include <allot/status.hpp>

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace allot {

// Joins the parts with slashes. Each stays one part whatever its bytes, and different parts give different
// names: {"tokens", "vendor/small"} is "tokens/vendor%2Fsmall".
//
// A slash, a star, a control character and a byte that is not UTF-8 become %XX, and an empty part a lone %.
// A % becomes %25 only where it could be taken for one of those. A name that is too long or too deep shows
// when it is used.
ALLOT_API std::string quota_name(std::span<const std::string_view> parts);

inline std::string quota_name(std::initializer_list<std::string_view> parts) {
  return quota_name(std::span(parts.begin(), parts.size()));
}

}  // namespace allot
