#include "cli/quotas/replay_rows.hpp"

#include "base/table/table_reader.hpp"
#include "base/text/printable.hpp"

#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace allot::cli {
namespace {

constexpr std::uint64_t kRowsPerProgressCall = 1 << 18;

std::vector<text::Column> summed_columns(std::string_view sum) {
  std::vector<text::Column> columns;
  for (std::string& name : text::split_at_plus(sum)) columns.push_back({std::move(name)});
  return columns;
}

void check_spool(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot keep the rows in /tmp");
}

}  // namespace

ReplayRows::ReplayRows(const std::string& path, const std::string& columns,
                       const std::function<void(std::uint64_t)>& on_progress)
    : spool_(std::tmpfile(), [](std::FILE* file) { return std::fclose(file); }) {
  check_spool(spool_ != nullptr);
  const std::vector<text::Column> summed = summed_columns(columns);
  text::TableReader table(path, summed);
  while (table.next()) {
    std::uint64_t amount = 0;
    bool blank = true;
    for (std::size_t i = 0; i < summed.size(); ++i) {
      if (text::trim(table.text(i)).empty()) continue;
      blank = false;
      if (__builtin_add_overflow(amount, table.amount(i), &amount)) table.fail("the sum overflows 64 bits");
    }
    if (blank) {
      ++empty_;
      continue;
    }
    check_spool(std::fwrite(&amount, sizeof amount, 1, spool_.get()) == 1);
    if (++size_ % kRowsPerProgressCall == 0) on_progress(size_);
  }
  check_spool(std::fflush(spool_.get()) == 0);
}

std::span<const std::uint64_t> ReplayRows::read(std::uint64_t first, std::span<std::uint64_t> buffer) const {
  buffer = buffer.first(std::min<std::uint64_t>(buffer.size(), size_ - first));
  const auto offset = static_cast<off_t>(first * sizeof(std::uint64_t));
  check_spool(pread(fileno(spool_.get()), buffer.data(), buffer.size_bytes(), offset) ==
              static_cast<ssize_t>(buffer.size_bytes()));
  return buffer;
}

}  // namespace allot::cli
