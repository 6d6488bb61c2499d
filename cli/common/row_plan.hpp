// Where each field of an event comes from, as --map, --set and --quantity say.
#pragma once

#include "base/table/table_reader.hpp"

#include <optional>
#include <string>
#include <vector>

namespace allot::cli {

inline constexpr std::string_view kDimensionPrefix = "dimensions.";

struct RowMapping {
  std::vector<std::string> columns;     // FIELD=COLUMN
  std::vector<std::string> constants;   // FIELD=VALUE, perhaps several with commas between
  std::vector<std::string> quantities;  // METER=COLUMN
  std::string time_zone;
  std::string time_format;
  std::string decimal_mark;
  bool names_as_written = false;
};

// Columns are numbered as in RowPlan::columns.
struct FieldSource {
  std::string name;
  std::optional<std::size_t> column;
  std::vector<std::size_t> parts;  // of "A+B", for a table that has no column of that very name
  std::string constant;            // also stands for an empty cell
};

// Throws text::BadInput.
struct RowPlan {
  explicit RowPlan(const RowMapping& mapping);

  std::vector<text::Column> columns;
  std::vector<FieldSource> fields;
  std::vector<FieldSource> quantities;  // each has its meter's name

 private:
  FieldSource from_column(const std::string& name, const std::string& column, bool may_have_parts);
};

// Whether it is an attribute of the CloudEvent, and not part of its data.
bool is_envelope_field(std::string_view name);

}  // namespace allot::cli
