#include "daemon/config/rules/scan.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "base/table/table_reader.hpp"
#include "base/text/printable.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/config/rules/rule.hpp"

namespace allot::config {

std::vector<ScanRow> read_scan(const std::string& path, const std::string& name) {
  text::TableReader table(path, {{"quota"}, {"actual"}}, {.name = name});
  std::unordered_map<std::string, std::uint64_t> first_lines;
  std::vector<ScanRow> rows;
  while (table.next()) {
    const std::string& quota = table.text(0);
    if (const std::optional<std::string> problem = name_problem(quota))
      table.fail(fmt::format("{} cannot name a quota: {}", text::quote(quota), *problem));
    if (const auto [first, is_new] = first_lines.emplace(quota, table.line()); !is_new)
      table.fail(fmt::format("{} is already on line {}", text::quote(quota), first->second));
    const std::uint64_t actual = table.amount(1);
    if (actual > kMaxLimit) table.fail(1, fmt::format("{} is out of range (0 to {})", actual, kMaxLimit));
    rows.push_back({quota, actual});
  }
  return rows;
}

}  // namespace allot::config
