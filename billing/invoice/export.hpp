#pragma once

#include <string>
#include <string_view>

#include "billing/store/invoice.hpp"

namespace allot::billing {

// One row a line. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string invoice_csv(const Invoice& invoice);

// A page to print, with no script and nothing to fetch. `as_of` dates a provisional one.
std::string invoice_html(const Invoice& invoice, std::string_view as_of);

}  // namespace allot::billing
