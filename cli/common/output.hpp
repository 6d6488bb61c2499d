// How replies look to programs and to people.
#pragma once

#include "daemon/orders/replies.hpp"

#include <optional>
#include <string>
#include <vector>

namespace allot::cli {

using orders::Json;
using orders::to_json_text;
using orders::to_json_time;

// Safe for a terminal, with thousands grouped and "-" for null.
std::string shown(const Json& value);
// As money, if there are any places.
std::string shown_amount(std::uint64_t amount, int money_places);
// A line for each member but `status`; nested members are named by their path.
std::string shown_fields(const Json& object);

// Lines up the named members of objects. Rows may come in batches. In one that has `money_places`, a quota's
// figures are money.
class TextTable {
 public:
  explicit TextTable(std::vector<std::string> members);
  // The header comes with the first rows.
  std::string lines(const Json& rows);

 private:
  std::vector<std::string> members_;
  std::vector<std::size_t> widths_;
  bool header_shown_ = false;
};

// After an empty line. Nothing if there are no rows.
std::string titled_table(std::string_view title, std::vector<std::string> members, const Json& rows);

}  // namespace allot::cli
