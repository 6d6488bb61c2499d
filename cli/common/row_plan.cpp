#include "cli/common/row_plan.hpp"

#include "base/text/printable.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace allot::cli {
namespace {

constexpr std::array<std::string_view, 5> kEnvelopeFields{"id", "source", "subject", "type", "time"};
constexpr std::array<std::string_view, 6> kDataFields{"quantity", "unit",           "corrects",
                                                      "reason",   "schema_version", "meter_version"};

using Assignments = std::map<std::string, std::string>;

// The field that "FIELD=..." names, or nothing.
std::string assigned_field(const std::string& word) {
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos) return {};
  std::string name(text::trim(word.substr(0, equals)));
  if (name == "tenant") return "subject";
  if (name == "meter") return "type";
  const bool known = is_envelope_field(name) || std::ranges::count(kDataFields, name) != 0 ||
                     name.starts_with(kDimensionPrefix);
  return known ? name : "";
}

// A comma ends a value only if a field follows it, so "tenant=Acme, Inc." is one setting.
std::vector<std::string> split_settings(const std::vector<std::string>& words) {
  std::vector<std::string> settings;
  for (const std::string& word : words) {
    const std::vector<std::string> pieces = absl::StrSplit(word, ',');
    for (const std::string& piece : pieces) {
      if (&piece == pieces.data() || !assigned_field(piece).empty()) {
        settings.push_back(piece);
      } else {
        settings.back() += ',' + piece;
      }
    }
  }
  return settings;
}

Assignments assignments(const std::vector<std::string>& words) {
  Assignments assigned;
  for (const std::string& word : words) {
    const std::string name = assigned_field(word);
    if (name.empty()) {
      throw text::BadInput(fmt::format("{} is not FIELD=..., where FIELD is {}, {} or dimensions.NAME",
                                       text::quote(word), fmt::join(kEnvelopeFields, ", "),
                                       fmt::join(kDataFields, ", ")));
    }
    if (!assigned.emplace(name, word.substr(word.find('=') + 1)).second)
      throw text::BadInput(text::quote(name) + " is given twice");
  }
  return assigned;
}

Assignments columns_by_meter(const std::vector<std::string>& words) {
  Assignments assigned;
  for (const std::string& word : words) {
    const auto [meter, columns] =
        std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1)));
    if (text::trim(meter).empty() || columns.empty())
      throw text::BadInput("--quantity takes METER=COLUMN or METER=COLUMN+COLUMN, not " + text::quote(word));
    if (!assigned.emplace(text::trim(meter), columns).second)
      throw text::BadInput("--quantity names the meter " + text::quote(meter) +
                           " twice; write METER=A+B for a sum");
  }
  return assigned;
}

}  // namespace

bool is_envelope_field(std::string_view name) { return std::ranges::count(kEnvelopeFields, name) != 0; }

// A field that is not mentioned comes from the column of its own name.
RowPlan::RowPlan(const RowMapping& mapping) {
  const Assignments mapped = assignments(mapping.columns);
  Assignments constants = assignments(split_settings(mapping.constants));
  for (const auto& [meter, column] : columns_by_meter(mapping.quantities))
    quantities.push_back(from_column(meter, column, true));
  const auto comes_with_meter = [&](std::string_view name) {
    return !quantities.empty() && (name == "type" || name == "quantity");
  };
  for (const auto& [name, column] : mapped) {
    fields.push_back(from_column(name, column, name == "id" || name == "corrects" || name == "quantity"));
    if (const auto constant = constants.extract(name)) fields.back().constant = constant.mapped();
  }
  for (const auto& [name, value] : constants) fields.push_back({.name = name, .constant = value});
  if (std::ranges::any_of(fields, comes_with_meter, &FieldSource::name))
    throw text::BadInput(
        "--quantity gives both the meter and the quantity; leave them out of --map and --set");

  const auto add_unmentioned = [&](const auto& names) {
    for (const std::string_view name : names) {
      if (std::ranges::count(fields, name, &FieldSource::name) != 0 || comes_with_meter(name)) continue;
      fields.push_back({std::string(name), columns.size(), {}, name == "source" ? "import" : ""});
      columns.push_back({std::string(name), is_envelope_field(name) && name != "source"});
      if (name == "id")
        columns.back().hint =
            ". Name the columns that together tell rows apart, as in --map id=DAY+KEY+MODEL";
      if (name == "subject")
        columns.back().hint = ". That is the tenant: use --map tenant=COLUMN or --set tenant=NAME";
      if (name == "type")
        columns.back().hint = ". That is the meter: use --map meter=COLUMN or --set meter=NAME";
    }
  };
  add_unmentioned(kEnvelopeFields);
  add_unmentioned(kDataFields);
}

FieldSource RowPlan::from_column(const std::string& name, const std::string& column, bool may_have_parts) {
  FieldSource source{name, columns.size()};
  // A name such as "C++" cannot be a list.
  const bool has_parts = may_have_parts && column.find('+') != std::string::npos &&
                         !column.starts_with('+') && !column.ends_with('+') &&
                         column.find("++") == std::string::npos;
  columns.push_back({column, !has_parts});
  for (std::string& part : has_parts ? text::split_at_plus(column) : std::vector<std::string>()) {
    source.parts.push_back(columns.size());
    columns.push_back({.name = std::move(part), .unless = column});
  }
  return source;
}

}  // namespace allot::cli
