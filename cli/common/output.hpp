// How replies look to programs and to people.
#pragma once

#include <allot/allot.hpp>
#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

namespace allot::cli {

using Json = nlohmann::json;

// One line. Bytes that are not UTF-8 are replaced.
std::string to_json_text(const Json& value);
// RFC 3339, or null.
Json to_json_time(std::optional<Time> time);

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

}  // namespace allot::cli
