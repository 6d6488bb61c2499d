#include "client/cli/event_rows.hpp"

#include "ledger/billing/calendar.hpp"
#include "ledger/billing/event.hpp"
#include "ledger/text/printable.hpp"
#include "ledger/text/time_zone.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace allot::cli {
namespace {

constexpr std::array<std::string_view, 5> kEnvelopeFields{"id", "source", "subject", "type", "time"};
constexpr std::array<std::string_view, 6> kDataFields{"quantity", "unit",           "corrects",
                                                      "reason",   "schema_version", "meter_version"};
constexpr std::string_view kDimensionPrefix = "dimensions.";

bool is_among(std::string_view name, const auto& names) {
  return std::ranges::find(names, name) != names.end();
}

std::map<std::string, std::string> assignments(const std::vector<std::string>& words) {
  std::map<std::string, std::string> assigned;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    std::string name = word.substr(0, equals);
    if (name == "tenant") name = "subject";
    if (name == "meter") name = "type";
    if (equals == std::string::npos || !(is_among(name, kEnvelopeFields) || is_among(name, kDataFields) ||
                                         name.starts_with(kDimensionPrefix))) {
      throw text::BadInput(fmt::format("{} is not FIELD=..., where FIELD is {}, {} or dimensions.NAME",
                                       text::quote(word), fmt::join(kEnvelopeFields, ", "),
                                       fmt::join(kDataFields, ", ")));
    }
    if (!assigned.emplace(name, word.substr(equals + 1)).second)
      throw text::BadInput(text::quote(name) + " is given twice");
  }
  return assigned;
}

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

}  // namespace

EventRows::EventRows(const std::string& path, const RowMapping& mapping)
    : trusts_names_(mapping.names_as_written), table_(path, plan(mapping), table_options(mapping)) {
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

// A field that is not mentioned comes from the column of its own name.
std::vector<text::Column> EventRows::plan(const RowMapping& mapping) {
  auto mapped = assignments(mapping.columns);
  auto constants = assignments(mapping.constants);
  std::vector<text::Column> columns;
  const auto add = [&](const std::string& name, const std::string& column, bool required, const char* usual) {
    fields_.push_back({name, columns.size(), constants.contains(name) ? constants[name] : usual});
    columns.push_back({column, required});
    constants.erase(name);
  };
  for (const auto& [name, column] : mapped) add(name, column, true, "");
  const auto add_unmentioned = [&](const auto& names, bool required) {
    for (const std::string_view view : names) {
      const std::string name(view);
      if (mapped.contains(name) || constants.contains(name)) continue;
      add(name, name, required && name != "source", name == "source" ? "import" : "");
    }
  };
  add_unmentioned(kEnvelopeFields, true);
  add_unmentioned(kDataFields, false);
  for (const auto& [name, value] : constants) fields_.push_back({name, std::nullopt, value});
  return columns;
}

std::string EventRows::timestamp_of(const std::string& written) const {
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
      fmt::format("cannot read the time {}; write it like 2024-09-03T10:00:00Z, or describe it with "
                  "--time-format, such as "
                  "'%d/%m/%Y %H:%M'",
                  text::quote(written)));
}

std::string EventRows::value_of(const Field& field) const {
  const std::string cell = !field.column              ? ""
                           : field.name == "quantity" ? table_.number(*field.column)
                                                      : table_.text(*field.column);
  const std::string& value = cell.empty() ? field.constant : cell;
  if (value.empty()) return value;
  if (field.name == "time") return billing::parse_timestamp(value) ? value : timestamp_of(value);
  if (!cell.empty() && !trusts_names_ && is_among(field.name, kEnvelopeFields) &&
      is_reformatted_number(cell)) {
    table_.fail(*field.column, text::quote(cell) +
                                   " looks like a name that was saved as a number; export that column as "
                                   "text, or pass --names-as-written");
  }
  return value;
}

std::optional<std::string> EventRows::next() {
  if (!table_.next()) return std::nullopt;
  std::vector<billing::Member> envelope{{"specversion", "\"1.0\""}};
  std::vector<billing::Member> data;
  std::vector<billing::Member> dimensions;
  for (const Field& field : fields_) {
    const std::string value = value_of(field);
    if (value.empty()) continue;
    if (field.name.starts_with(kDimensionPrefix)) {
      dimensions.push_back({field.name.substr(kDimensionPrefix.size()), billing::json_string(value)});
    } else {
      (is_among(field.name, kEnvelopeFields) ? envelope : data)
          .push_back({field.name, billing::json_string(value)});
    }
  }
  if (!dimensions.empty()) data.push_back({"dimensions", billing::json_object(dimensions)});
  if (!data.empty()) envelope.push_back({"data", billing::json_object(data)});
  return billing::json_object(envelope);
}

}  // namespace allot::cli
