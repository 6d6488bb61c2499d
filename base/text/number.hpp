#pragma once

#include <string>
#include <string_view>

namespace allot::text {

enum class DecimalMark : char { unknown = 0, point = '.', comma = ',' };

// Rewrites a number as a spreadsheet shows it ("1,234.5", "1.234,5", "1 234") in the plain form "1234.5".
// Anything that is not such a number comes back as it was, for its parser to judge. Throws BadInput for
// one that reads two ways, such as "1,234" when the mark is unknown.
std::string plain_number(std::string_view text, DecimalMark mark);

}  // namespace allot::text
