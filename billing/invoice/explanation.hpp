#pragma once

// A line's arithmetic, in words for the customer.

#include <string>
#include <vector>

#include "billing/store/invoice.hpp"

namespace allot::billing {

// Sentences and sums, as plain text. `times` is the sign of multiplication.
std::vector<std::string> explanation_of(const Invoice& invoice, const Line& line,
                                        std::string_view times = "x");

// "1234567.5" as "1,234,567.5".
std::string grouped(std::string number);

}  // namespace allot::billing
