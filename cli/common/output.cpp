#include "cli/common/output.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "cli/common/screen.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace allot::cli {
namespace {

using Cells = std::vector<std::string>;

void collect_fields(const Json& object, const std::string& prefix, std::vector<Cells>& fields) {
  for (const auto& [key, value] : object.items()) {
    if (prefix.empty() && key == "status") continue;
    const std::string name = prefix + text::printable(key);
    if (value.is_object() && !value.empty()) {
      collect_fields(value, name + ".", fields);
    } else {
      fields.push_back({name, shown(value)});
    }
  }
}

Cells headings(Cells members) {
  for (std::string& member : members) {
    for (char& c : member)
      c = c == '_' ? ' ' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  }
  return members;
}

}  // namespace

std::string shown(const Json& value) {
  if (value.is_null() || value.empty()) return "-";
  if (value.is_string()) return text::printable(value.get_ref<const std::string&>());
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number_float()) return fmt::format("{:.6g}", value.get<double>());
  if (value.is_number()) {
    const auto bits = value.get<std::uint64_t>();
    const bool negative = !value.is_number_unsigned() && value.get<std::int64_t>() < 0;
    return negative ? "-" + text::format_amount(0 - bits) : text::format_amount(bits);
  }
  Cells parts;
  for (const auto& [key, member] : value.items()) {
    parts.push_back(value.is_object() ? text::printable(key) + "=" + shown(member) : shown(member));
  }
  return fmt::format("{}", fmt::join(parts, value.is_object() ? " " : "; "));
}

std::string shown_amount(std::uint64_t amount, int money_places) {
  return money_places != 0 ? text::format_money(amount, money_places) : text::format_amount(amount);
}

std::string shown_fields(const Json& object) {
  std::vector<Cells> fields;
  collect_fields(object, "", fields);
  std::size_t width = 0;
  for (const Cells& field : fields) width = std::max(width, field[0].size());
  std::string lines;
  for (const Cells& field : fields) lines += fmt::format("{:<{}}  {}\n", field[0], width, field[1]);
  return lines;
}

TextTable::TextTable(std::vector<std::string> members)
    : members_(std::move(members)), widths_(members_.size()) {}

std::string TextTable::lines(const Json& rows) {
  constexpr std::array<std::string_view, 4> kFigures{"limit", "committed", "reserved", "available"};
  std::vector<Cells> grid;
  std::vector<bool> numeric(members_.size());
  if (!rows.empty() && !std::exchange(header_shown_, true)) grid.push_back(headings(members_));
  for (const Json& row : rows) {
    Cells& cells = grid.emplace_back();
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Json value = row.value(members_[i], Json());
      const bool is_figure = value.is_number_unsigned() && std::ranges::count(kFigures, members_[i]) != 0;
      cells.push_back(is_figure ? shown_amount(value, row.value("money_places", 0)) : shown(value));
      if (value.is_number()) numeric[i] = true;
    }
  }
  for (const Cells& cells : grid) {
    for (std::size_t i = 0; i < cells.size(); ++i) widths_[i] = std::max(widths_[i], columns_of(cells[i]));
  }
  std::string out;
  for (const Cells& cells : grid) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths_[i] - columns_of(cells[i]), ' ');
      out += fmt::format("{}{}  ", numeric[i] ? padding : cells[i], numeric[i] ? cells[i] : padding);
    }
    out.erase(out.find_last_not_of(' ') + 1).push_back('\n');
  }
  return out;
}

std::string titled_table(std::string_view title, std::vector<std::string> members, const Json& rows) {
  return rows.empty() ? "" : fmt::format("\n{}\n{}", title, TextTable(std::move(members)).lines(rows));
}

}  // namespace allot::cli
