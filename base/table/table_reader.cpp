#include "base/table/table_reader.hpp"

#include "base/table/table_format.hpp"
#include "base/text/printable.hpp"
#include "base/text/units.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

namespace allot::text {
namespace {

std::string shown_name(const std::string& path, const TableOptions& options) {
  if (!options.name.empty()) return options.name;
  return path == "-" ? "standard input" : path;
}

bool next_filled_line(LineReader& lines) {
  while (lines.next()) {
    if (!trim(lines.line()).empty()) return true;
  }
  return false;
}

std::unique_ptr<TableFormat> open_format(LineReader& lines, const std::vector<Column>& columns) {
  if (!next_filled_line(lines)) lines.fail(1, "the file is empty");
  const std::string_view first = trim(lines.line());
  if (first.find('\0') != std::string_view::npos) {
    lines.fail(lines.number(),
               "this is not UTF-8 text (a workbook, an archive or UTF-16?); save it as CSV UTF-8");
  }
  if (first.starts_with('[') && (first.size() == 1 || trim(first.substr(1)).starts_with('{'))) {
    lines.fail(lines.number(), "this is a JSON array; give one object a line, as `jq -c '.[]'` writes");
  }
  lines.put_back();
  return first.starts_with('{') ? open_json_lines(lines, columns) : open_csv(lines, columns);
}

}  // namespace

std::string folded_name(std::string_view name) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(
      std::string(trim(name)), {{" ", ""}, {"\u00a0", ""}, {"\n", ""}, {"_", ""}, {"-", ""}}));
}

std::vector<std::string> split_at_plus(std::string_view names) {
  std::vector<std::string> parts = absl::StrSplit(std::string(names), '+');
  for (std::string& part : parts) {
    part = trim(part);
    if (part.empty()) throw BadInput(quote(names) + " is not COLUMN or COLUMN+COLUMN");
  }
  return parts;
}

TableReader::TableReader(const std::string& path, std::vector<Column> columns, const TableOptions& options)
    : lines_(path, shown_name(path, options), options.max_row_bytes),
      columns_(std::move(columns)),
      format_(open_format(lines_, columns_)),
      decimal_mark_(options.decimal_mark == DecimalMark::unknown ? format_->decimal_mark()
                                                                 : options.decimal_mark),
      cells_(columns_.size()) {}

TableReader::~TableReader() = default;

bool TableReader::next() {
  line_ = 0;
  while (next_filled_line(lines_)) {
    line_ = lines_.number();
    if (format_->read_row(cells_)) return true;
  }
  return false;
}

bool TableReader::has(std::size_t column) const { return format_->has(column); }

std::string TableReader::number(std::size_t column) const {
  try {
    return plain_number(cells_[column], decimal_mark_);
  } catch (const BadInput& error) {
    fail(column, error.what());
  }
}

std::uint64_t TableReader::amount(std::size_t column) const {
  const std::string plain = number(column);
  if (plain.empty()) fail(column, "it is empty; write 0 for none");
  if (plain.find("E+") != std::string::npos || plain.find("e+") != std::string::npos) {
    fail(column, quote(plain) + " may have been rounded; write it out in full");
  }
  try {
    return parse_amount(plain);
  } catch (const BadInput& error) {
    fail(column, error.what());
  }
}

void TableReader::fail(std::string_view reason) const { lines_.fail(line_, reason); }

void TableReader::fail(std::size_t column, std::string_view reason) const {
  fail(fmt::format("column {}: {}", quote(columns_[column].name), reason));
}

}  // namespace allot::text
