// What a scan found to be really in use: a table of `quota,actual`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace allot::config {

struct ScanRow {
  std::string quota;
  std::uint64_t actual;
};

// Messages call the table `name`. Throws text::BadInput for any row that is wrong, naming its line.
std::vector<ScanRow> read_scan(const std::string& path, const std::string& name = {});

}  // namespace allot::config
