#pragma once

// Writes JSON without building a document, for the work that is done for each event.

#include <string>
#include <string_view>
#include <vector>

namespace allot {

// A member of a JSON object, its value in canonical JSON: members sorted, one spelling for each scalar.
struct JsonMember {
  std::string name;
  std::string json;
};

std::string json_string(std::string_view text);
// Sorts the members. Nothing for none.
std::string json_object(std::vector<JsonMember>& members);
// A scalar as a JSON string, so that 7 and "7" group together. Empty for null, an object or an array.
std::string as_label(std::string_view json);

}  // namespace allot
