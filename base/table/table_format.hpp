// What TableReader needs from each file format.
#pragma once

#include "base/table/table_reader.hpp"

namespace allot::text {

class TableFormat {
 public:
  virtual ~TableFormat() = default;
  // Fills `cells` from the row that begins on the current line. False if that row is empty.
  virtual bool read_row(std::vector<std::string>& cells) = 0;
  [[nodiscard]] virtual bool has(std::size_t column) const = 0;
  [[nodiscard]] virtual DecimalMark decimal_mark() const = 0;
};

// Both keep the references.
std::unique_ptr<TableFormat> open_csv(LineReader& lines, const std::vector<Column>& columns);
std::unique_ptr<TableFormat> open_json_lines(LineReader& lines, const std::vector<Column>& columns);

// A column's name without what people vary when they retype it.
std::string folded_name(std::string_view name);

}  // namespace allot::text
