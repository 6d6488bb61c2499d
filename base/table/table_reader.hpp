// Streams the rows of a CSV or JSON Lines file, plain or gzipped, given the names of the wanted columns.
//
// Names match whatever their case, spaces, underscores and hyphens. CSV may be separated by commas,
// semicolons, tabs or bars, and have titles above its header and empty rows. In JSON, "a.b" names a nested
// member, and a number keeps its exact text.
#pragma once

#include "base/table/line_reader.hpp"
#include "base/text/bad_input.hpp"
#include "base/text/number.hpp"

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace allot::text {

struct Column {
  std::string name;
  bool required = true;  // an optional column that is absent reads as empty
  std::string unless;    // it is not required where this column is there
  std::string hint;      // for the message if it is missing
};

// The names in "A+B". Throws BadInput if one is empty.
std::vector<std::string> split_at_plus(std::string_view names);

struct TableOptions {
  std::string name;  // for messages; by default the path
  std::size_t max_row_bytes = 1 << 20;
  DecimalMark decimal_mark = DecimalMark::unknown;  // by default a point in JSON and between commas
};

class TableFormat;

// Everything here throws BadInput, as "file:line: cause". Columns are numbered as they were asked for.
class TableReader {
 public:
  // Reads as far as the header. A `path` of "-" is standard input.
  TableReader(const std::string& path, std::vector<Column> columns, const TableOptions& options = {});
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  ~TableReader();

  // Moves to the next row; false at the end. After a broken row has thrown, reading can go on.
  bool next();

  // Where the row begins.
  [[nodiscard]] std::uint64_t line() const { return line_ != 0 ? line_ : lines_.number(); }
  // Whether the header, or in JSON this row, has the column.
  [[nodiscard]] bool has(std::size_t column) const;
  [[nodiscard]] const std::string& text(std::size_t column) const { return cells_[column]; }
  // The cell as plain_number gives it.
  [[nodiscard]] std::string number(std::size_t column) const;
  [[nodiscard]] std::uint64_t amount(std::size_t column) const;

  [[noreturn]] void fail(std::string_view reason) const;
  [[noreturn]] void fail(std::size_t column, std::string_view reason) const;

 private:
  LineReader lines_;
  std::vector<Column> columns_;
  std::unique_ptr<TableFormat> format_;
  DecimalMark decimal_mark_;
  std::vector<std::string> cells_;
  std::uint64_t line_ = 0;
};

}  // namespace allot::text
