// The rows of a table as CloudEvents.
#pragma once

#include "ledger/text/table_reader.hpp"

#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

namespace allot::cli {

struct RowMapping {
  std::vector<std::string> columns;    // FIELD=COLUMN
  std::vector<std::string> constants;  // FIELD=VALUE
  std::string time_zone;
  std::string time_format;
  std::string decimal_mark;
  bool names_as_written = false;
};

// Throws text::BadInput.
class EventRows {
 public:
  EventRows(const std::string& path, const RowMapping& mapping);

  // Nothing at the end. After a bad row has thrown, reading can go on.
  std::optional<std::string> next();
  [[nodiscard]] std::uint64_t line() const { return table_.line(); }

 private:
  struct Field {
    std::string name;
    std::optional<std::size_t> column;
    std::string constant;  // also stands for an empty cell
  };

  std::vector<text::Column> plan(const RowMapping& mapping);
  [[nodiscard]] std::string value_of(const Field& field) const;
  [[nodiscard]] std::string timestamp_of(const std::string& written) const;

  std::vector<Field> fields_;
  std::optional<absl::TimeZone> zone_;
  std::vector<std::string> time_formats_;
  bool trusts_names_;
  text::TableReader table_;
};

}  // namespace allot::cli
