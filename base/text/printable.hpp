// Keeps users' text harmless on a terminal and in a log.
#pragma once

#include <string>
#include <string_view>

namespace allot::text {

bool is_utf8(std::string_view text);
// C0, DEL or C1. Bytes that are not UTF-8 do not count.
bool has_control_character(std::string_view text);

// Control characters, marks that reorder or break a line, and bytes that are not UTF-8 become escapes.
std::string printable(std::string_view text);
// For a message: printable, in double quotes, and cut short if it is long.
std::string quote(std::string_view text);

// Without the white space at either end, no-break spaces included.
std::string_view trim(std::string_view text);

}  // namespace allot::text
