#include "cli/billing/event_rows.hpp"

#include "base/text/decimal.hpp"
#include "base/text/printable.hpp"
#include "base/text/time_zone.hpp"
#include "billing/facts/calendar.hpp"
#include "billing/facts/event.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

namespace allot::cli {
namespace {

text::TableOptions table_options(const RowMapping& mapping) {
  if (mapping.decimal_mark.empty()) return {};
  return {.decimal_mark =
              mapping.decimal_mark == "comma" ? text::DecimalMark::comma : text::DecimalMark::point};
}

// "5.17389E+10" or "11472.0": a tool has taken a name for a number. Billed so, many names could become one,
// or one event two.
bool is_reformatted_number(std::string_view name) {
  const std::size_t end = name.ends_with(".0") ? name.size() - 2 : name.find("E+");
  if (end == 0 || end == std::string_view::npos) return false;
  const char* const allowed = name.ends_with(".0") ? "0123456789" : "0123456789.,";
  return name.find_first_not_of(allowed) == end &&
         name.find_first_not_of("0123456789", end + 2) == std::string_view::npos;
}

// Seconds since 1970, or their thousandths and so on, told apart by their digits. The lengths in between
// would be dates such as 20250401 or 202504011030.
std::optional<absl::Time> unix_time_in(const std::string& written) {
  if (written.find_first_of("-/:+") != std::string::npos) return std::nullopt;
  const auto number = Decimal::parse(text::plain_number(written, text::DecimalMark::point));
  if (!number) return std::nullopt;
  const std::size_t digits = number->floor().text().size();
  if (digits < 9 || digits > 19 || (digits > 10 && digits % 3 != 1)) return std::nullopt;
  const std::size_t shift = 19 - std::max<std::size_t>(digits, 10);
  return absl::FromUnixNanos((*number * Decimal::of(fmt::format("1e{}", shift))).saturated_whole());
}

// So that parts with + between them can be read back in only one way.
std::string id_part(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"+", "\\+"}});
}

std::string event_of(const std::map<std::string, std::string>& values) {
  std::vector<JsonMember> envelope{{"specversion", "\"1.0\""}};
  std::vector<JsonMember> data;
  std::vector<JsonMember> dimensions;
  for (const auto& [name, value] : values) {
    if (name.starts_with(kDimensionPrefix)) {
      dimensions.push_back({name.substr(kDimensionPrefix.size()), json_string(value)});
    } else {
      (is_envelope_field(name) ? envelope : data).push_back({name, json_string(value)});
    }
  }
  if (!dimensions.empty()) data.push_back({"dimensions", json_object(dimensions)});
  if (!data.empty()) envelope.push_back({"data", json_object(data)});
  return json_object(envelope);
}

}  // namespace

EventRows::EventRows(const std::string& path, const RowMapping& mapping, Counts counts)
    : plan_(mapping),
      counts_(std::move(counts)),
      reads_unix_times_(mapping.time_format.empty()),
      trusts_names_(mapping.names_as_written),
      table_(path, plan_.columns, table_options(mapping)) {
  if (!mapping.time_zone.empty()) zone_ = text::parse_time_zone(mapping.time_zone);
  if (!mapping.time_format.empty()) {
    time_formats_ = {mapping.time_format};
    return;
  }
  for (const std::string date : {"%E4Y-%m-%d", "%E4Y/%m/%d"}) {
    for (const char* time : {" %H:%M:%E*S", "%ET%H:%M:%E*S", " %H:%M", "%ET%H:%M"}) {
      for (const char* offset : {"", " %Ez", " UTC"}) time_formats_.push_back(date + time + offset);
    }
    time_formats_.push_back(date);
  }
}

std::string EventRows::timestamp_of(const std::string& written) const {
  if (billing::parse_timestamp(written)) return written;
  if (const auto time = reads_unix_times_ ? unix_time_in(written) : std::nullopt)
    return billing::to_text(*time);
  for (const std::string& format : time_formats_) {
    const bool in_utc = format.ends_with(" UTC");
    absl::Time time;
    if (!absl::ParseTime(format, written, in_utc ? absl::UTCTimeZone() : zone_.value_or(absl::UTCTimeZone()),
                         &time, nullptr))
      continue;
    const bool has_zone = in_utc || format.ends_with('z') || format == "%s";
    if (!has_zone && !zone_)
      table_.fail(fmt::format("the time {} has no zone; say which with --time-zone, such as UTC",
                              text::quote(written)));
    return billing::to_text(time);
  }
  table_.fail(
      fmt::format("cannot read the time {}; write it like 2024-09-03T10:00:00Z or 1725357600, or describe it "
                  "with --time-format, such as '%d/%m/%Y %H:%M'",
                  text::quote(written)));
}

const FieldSource& EventRows::field(std::string_view name) const {
  return *std::ranges::find(plan_.fields, name, &FieldSource::name);
}

// Those that this table has.
std::vector<std::size_t> EventRows::columns_of(const FieldSource& source) const {
  return source.column && table_.has(*source.column) ? std::vector{*source.column} : source.parts;
}

std::string EventRows::quantity_of(const FieldSource& source) const {
  const std::vector<std::size_t> columns = columns_of(source);
  if (columns.size() == 1) return table_.number(columns[0]);
  std::optional<Decimal> sum;
  for (const std::size_t column : columns) {
    const std::string cell = table_.number(column);
    if (cell.empty()) continue;
    const auto number = Decimal::parse(cell);
    if (!number) table_.fail(column, text::quote(cell) + " is not a number");
    sum = sum.value_or(0) + *number;
  }
  return sum ? sum->text() : "";
}

std::string EventRows::name_in(std::size_t column) const {
  const std::string& cell = table_.text(column);
  if (!trusts_names_ && is_reformatted_number(cell)) {
    table_.fail(column, text::quote(cell) +
                            " looks like a name that was saved as a number; export that column as "
                            "text, or pass --names-as-written");
  }
  return cell;
}

std::string EventRows::id_of(const FieldSource& source) const {
  const std::vector<std::size_t> columns = columns_of(source);
  if (columns.empty()) return {};
  if (columns.size() == 1 && plan_.quantities.empty())
    return source.name == "id" ? name_in(columns[0]) : table_.text(columns[0]);
  const std::optional<std::size_t> time_column = field("time").column;
  std::vector<std::string> parts;
  for (const std::size_t column : columns) {
    // A spreadsheet may save the same time in another form, and the row must keep its id.
    const std::string& cell = table_.text(column);
    const bool is_time = time_column && !cell.empty() && cell == table_.text(*time_column);
    const auto time = is_time ? billing::parse_timestamp(timestamp_of(cell)) : std::nullopt;
    parts.push_back(time ? billing::to_text(*time) : id_part(name_in(column)));
  }
  return std::ranges::all_of(parts, &std::string::empty) ? "" : fmt::format("{}", fmt::join(parts, "+"));
}

std::string EventRows::value_of(const FieldSource& source) const {
  const std::string& name = source.name;
  const std::string cell = !source.column                              ? ""
                           : name == "quantity"                        ? quantity_of(source)
                           : name == "id" || name == "corrects"        ? id_of(source)
                           : name != "time" && is_envelope_field(name) ? name_in(*source.column)
                                                                       : table_.text(*source.column);
  const std::string& value = cell.empty() ? source.constant : cell;
  return name == "time" && !value.empty() ? timestamp_of(value) : value;
}

bool EventRows::is_empty_row() const {
  const auto is_blank = [&](const FieldSource& source) {
    const std::vector<std::size_t> columns = columns_of(source);
    return !columns.empty() && source.constant.empty() &&
           std::ranges::all_of(columns,
                               [&](std::size_t column) { return text::trim(table_.text(column)).empty(); });
  };
  if (!plan_.quantities.empty()) return std::ranges::all_of(plan_.quantities, is_blank);
  return is_blank(field("quantity")) && !counts_(value_of(field("type")));
}

std::optional<std::vector<std::string>> EventRows::next() {
  if (!table_.next()) return std::nullopt;
  std::vector<std::string> events;
  if (is_empty_row()) return events;
  Values values;
  for (const FieldSource& source : plan_.fields) {
    if (std::string value = value_of(source); !value.empty()) values[source.name] = std::move(value);
  }
  if (plan_.quantities.empty()) events.push_back(event_of(values));
  for (const FieldSource& source : plan_.quantities) {
    Values of_meter = values;
    of_meter["type"] = source.name;
    of_meter["quantity"] = quantity_of(source);
    if (of_meter["quantity"].empty()) continue;
    // An identity has no meter in it.
    for (const char* name : {"id", "corrects"}) {
      if (of_meter.contains(name)) of_meter[name] += '+' + id_part(source.name);
    }
    events.push_back(event_of(of_meter));
  }
  return events;
}

}  // namespace allot::cli
