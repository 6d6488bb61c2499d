#include "base/table/table_format.hpp"
#include "base/text/printable.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace allot::text {
namespace {

constexpr std::size_t kMaxJsonDepth = 32;

// Parses by events, since only they give a number's exact text.
class JsonLinesFormat final : public TableFormat, public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonLinesFormat(LineReader& lines, const std::vector<Column>& columns) : lines_(lines), columns_(columns) {
    for (const Column& column : columns) folded_.push_back(folded_name(column.name));
  }

  bool read_row(std::vector<std::string>& cells) override {
    if (!trim(lines_.line()).starts_with('{')) fail("the line is not a JSON object");
    // The parser would take a NUL for the end of the line.
    if (lines_.line().find('\0') != std::string_view::npos) fail("the line has a NUL byte");
    found_.assign(columns_.size(), {});
    path_.clear();
    parent_sizes_.clear();
    nlohmann::json::sax_parse(lines_.line(), this);
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!has(i) && is_required(columns_[i]))
        fail(fmt::format("no member {}{}", quote(columns_[i].name), columns_[i].hint));
      if (found_[i].count > 1) fail(fmt::format("two members are named {}", quote(columns_[i].name)));
      cells[i] = std::move(found_[i].text);
    }
    return true;
  }

  [[nodiscard]] bool has(std::size_t column) const override { return found_[column].count != 0; }
  [[nodiscard]] DecimalMark decimal_mark() const override { return DecimalMark::point; }

  bool null() override { return keep(""); }
  bool boolean(bool value) override { return keep(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return keep(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return keep(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return keep(text); }
  bool string(string_t& value) override { return keep(value); }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return enter(path_.empty() ? "" : "."); }
  bool start_array(std::size_t /*size*/) override { return enter("[]"); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    path_.resize(parent_sizes_.back().second);
    path_ += name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    fail(fmt::format("broken JSON at byte {}; each line must be one whole object", position));
  }

 private:
  struct Found {
    std::string text;
    int count = 0;
    bool exact = false;
  };

  [[noreturn]] void fail(std::string_view reason) const { lines_.fail(lines_.number(), reason); }

  [[nodiscard]] bool is_required(const Column& column) const {
    const auto other = std::ranges::find(columns_, column.unless, &Column::name);
    return column.required && (other == columns_.end() || !has(other - columns_.begin()));
  }

  bool enter(std::string_view mark) {
    if (parent_sizes_.size() == kMaxJsonDepth)
      fail(fmt::format("nested deeper than {} levels", kMaxJsonDepth));
    parent_sizes_.emplace_back(path_.size(), path_.size() + mark.size());
    path_ += mark;
    return true;
  }

  bool leave() {
    path_.resize(parent_sizes_.back().first);
    parent_sizes_.pop_back();
    return true;
  }

  bool keep(std::string_view value) {
    const std::string folded = folded_name(path_);
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const bool exact = path_ == columns_[i].name;
      if (folded != folded_[i] || (found_[i].exact && !exact)) continue;
      found_[i] = {std::string(value), exact == found_[i].exact ? found_[i].count + 1 : 1, exact};
    }
    return true;
  }

  LineReader& lines_;
  const std::vector<Column>& columns_;
  std::vector<std::string> folded_;
  std::vector<Found> found_;
  std::string path_;
  // For each open object or array, the path's size without and with the mark that follows its name.
  std::vector<std::pair<std::size_t, std::size_t>> parent_sizes_;
};

}  // namespace

std::unique_ptr<TableFormat> open_json_lines(LineReader& lines, const std::vector<Column>& columns) {
  return std::make_unique<JsonLinesFormat>(lines, columns);
}

}  // namespace allot::text
