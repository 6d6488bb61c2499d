// The rows of a table as CloudEvents.
#pragma once

#include "cli/common/row_plan.hpp"

#include <absl/time/time.h>

#include <functional>
#include <map>

namespace allot::cli {

// Throws text::BadInput.
class EventRows {
 public:
  // Whether a meter counts events, so that a row of it needs no quantity.
  using Counts = std::function<bool(const std::string& meter)>;

  EventRows(const std::string& path, const RowMapping& mapping, Counts counts);

  // The next row's events: none if its quantities are all blank. Nothing at the end. After a bad row has
  // thrown, reading can go on.
  std::optional<std::vector<std::string>> next();
  [[nodiscard]] std::uint64_t line() const { return table_.line(); }

 private:
  using Values = std::map<std::string, std::string>;  // by field

  [[nodiscard]] const FieldSource& field(std::string_view name) const;
  [[nodiscard]] std::vector<std::size_t> columns_of(const FieldSource& source) const;
  [[nodiscard]] bool is_empty_row() const;
  [[nodiscard]] std::string value_of(const FieldSource& source) const;
  [[nodiscard]] std::string quantity_of(const FieldSource& source) const;
  [[nodiscard]] std::string name_in(std::size_t column) const;
  [[nodiscard]] std::string id_of(const FieldSource& source) const;
  [[nodiscard]] std::string timestamp_of(const std::string& written) const;

  const RowPlan plan_;
  const Counts counts_;
  std::optional<absl::TimeZone> zone_;
  std::vector<std::string> time_formats_;
  bool reads_unix_times_;
  bool trusts_names_;
  text::TableReader table_;
};

}  // namespace allot::cli
