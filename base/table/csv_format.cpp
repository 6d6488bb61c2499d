#include "base/table/table_format.hpp"
#include "base/text/printable.hpp"
#include "base/text/units.hpp"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace allot::text {
namespace {

constexpr std::uint64_t kMaxLinesAboveHeader = 100;
using Fields = std::vector<std::string>;

// One record at a time, from libcsv.
class RecordParser {
 public:
  enum class Progress { complete, inside_quotes, broken };

  explicit RecordParser(char separator) : separator_(separator) { start(); }
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;
  ~RecordParser() { csv_free(&parser_); }

  Progress begin(std::string_view line) {
    if (!complete_) {
      csv_free(&parser_);
      start();
    }
    complete_ = false;
    fields_.clear();
    return add(line);
  }

  Progress add(std::string_view line) {
    if (!feed(line) || !feed("\n")) return Progress::broken;
    return complete_ ? Progress::complete : Progress::inside_quotes;
  }

  [[nodiscard]] const Fields& fields() const { return fields_; }

 private:
  void start() {
    csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&parser_, static_cast<unsigned char>(separator_));
    csv_set_space_func(&parser_, [](unsigned char c) { return static_cast<int>(c == ' '); });
  }

  bool feed(std::string_view text) {
    const auto on_field = [](void* data, std::size_t size, void* self) {
      static_cast<RecordParser*>(self)->fields_.emplace_back(trim({static_cast<const char*>(data), size}));
    };
    const auto on_record = [](int, void* self) { static_cast<RecordParser*>(self)->complete_ = true; };
    return csv_parse(&parser_, text.data(), text.size(), on_field, on_record, this) == text.size();
  }

  csv_parser parser_{};
  char separator_;
  Fields fields_;
  bool complete_ = true;
};

std::size_t filled_width(const Fields& fields) {
  std::size_t width = fields.size();
  while (width > 0 && fields[width - 1].empty()) --width;
  return width;
}

bool is_total_label(std::string_view cell) {
  if (cell.size() > 12) return false;
  std::string label = folded_name(cell);
  if (label.ends_with(':')) label.pop_back();
  return label == "total" || label == "totals" || label == "grandtotal" || label == "sum";
}

// The exact name if it is there, else whatever is like it.
std::vector<std::size_t> places_of(const std::string& name, const Fields& header) {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> alike;
  const std::string folded = folded_name(name);
  for (std::size_t i = 0; i < header.size(); ++i) {
    if (header[i] == name) exact.push_back(i);
    if (folded_name(header[i]) == folded) alike.push_back(i);
  }
  return exact.empty() ? alike : exact;
}

// A line, read as a header with one separator.
struct Header {
  char separator = ',';
  std::uint64_t line = 1;
  Fields names;
  std::size_t found = 0;
  const Column* missing = nullptr;

  [[nodiscard]] auto merit() const { return std::pair(found, filled_width(names)); }
};

Header read_header(const LineReader& lines, char separator, const std::vector<Column>& columns) {
  Header header{.separator = separator, .line = lines.number()};
  RecordParser parser(separator);
  if (parser.begin(lines.line()) == RecordParser::Progress::complete) header.names = parser.fields();
  for (const Column& column : columns) {
    if (!places_of(column.name, header.names).empty()) {
      ++header.found;
    } else if (column.required && header.missing == nullptr &&
               (column.unless.empty() || places_of(column.unless, header.names).empty())) {
      header.missing = &column;
    }
  }
  return header;
}

Header find_header(LineReader& lines, const std::vector<Column>& columns) {
  std::optional<Header> best;
  while (lines.number() <= kMaxLinesAboveHeader && lines.next()) {
    for (const char separator : {',', ';', '\t', '|'}) {
      Header header = read_header(lines, separator, columns);
      if (!best || header.merit() > best->merit()) best = std::move(header);
    }
    if (best->missing == nullptr && best->found > 0) return *best;
  }
  if (!best) lines.fail(lines.number(), "no header near the top of the file");
  const Column& missing = best->missing != nullptr ? *best->missing : columns.at(0);
  lines.fail(best->line, fmt::format("no column {}; the header has {}{}", quote(missing.name),
                                     quote(fmt::format("{}", fmt::join(best->names, ", "))), missing.hint));
}

class CsvFormat final : public TableFormat {
 public:
  CsvFormat(LineReader& lines, const std::vector<Column>& columns, Header header)
      : lines_(lines), header_(std::move(header)), parser_(header_.separator) {
    for (const Column& column : columns) {
      const std::vector<std::size_t> places = places_of(column.name, header_.names);
      if (places.size() > 1)
        lines.fail(header_.line, fmt::format("two columns are named {}", quote(column.name)));
      places_.push_back(places.empty() ? std::nullopt : std::optional(places.front()));
    }
  }

  bool read_row(std::vector<std::string>& cells) override {
    const std::uint64_t line = lines_.number();
    const Fields& fields = read_record();
    // Joined exports repeat their header.
    if (filled_width(fields) == 0 || fields == header_.names) return false;
    const std::size_t width = filled_width(header_.names);
    // With a field more or less, the others may have moved to the wrong columns.
    if (fields.size() < width || filled_width(fields) > header_.names.size()) {
      lines_.fail(line, fmt::format("the row has {} field{}, but the header on line {} has {}", fields.size(),
                                    fields.size() == 1 ? "" : "s", header_.line, width));
    }
    if (is_total_label(fields.front()) && std::ranges::count(places_, 0U) == 0 && is_last_row()) {
      lines_.fail(line, "the last row looks like a total, which would count everything twice; remove it");
    }
    for (std::size_t i = 0; i < places_.size(); ++i) {
      cells[i] = places_[i] && *places_[i] < fields.size() ? fields[*places_[i]] : std::string();
    }
    return true;
  }

  [[nodiscard]] bool has(std::size_t column) const override { return places_[column].has_value(); }

  // Where decimals have commas, spreadsheets put something else between fields.
  [[nodiscard]] DecimalMark decimal_mark() const override {
    return header_.separator == ',' ? DecimalMark::point : DecimalMark::unknown;
  }

 private:
  bool is_last_row() {
    while (lines_.next()) {
      if (lines_.line().find_first_not_of(" \t,;|") == std::string_view::npos) continue;
      lines_.put_back();
      return false;
    }
    return true;
  }

  const Fields& read_record() {
    const std::uint64_t line = lines_.number();
    std::size_t bytes = lines_.line().size();
    RecordParser::Progress progress = parser_.begin(lines_.line());
    while (progress == RecordParser::Progress::inside_quotes) {
      if (!lines_.next()) lines_.fail(line, "a quote opens here and never closes");
      bytes += lines_.line().size() + 1;
      if (bytes > lines_.max_line_bytes()) {
        lines_.fail(line, fmt::format("a quote opens here and does not close within {}",
                                      format_bytes(lines_.max_line_bytes())));
      }
      progress = parser_.add(lines_.line());
    }
    if (progress == RecordParser::Progress::broken) {
      lines_.fail(line, "a stray quote; put the whole field in quotes, and double any quote inside it");
    }
    return parser_.fields();
  }

  LineReader& lines_;
  Header header_;
  RecordParser parser_;
  std::vector<std::optional<std::size_t>> places_;
};

}  // namespace

std::unique_ptr<TableFormat> open_csv(LineReader& lines, const std::vector<Column>& columns) {
  return std::make_unique<CsvFormat>(lines, columns, find_header(lines, columns));
}

}  // namespace allot::text
