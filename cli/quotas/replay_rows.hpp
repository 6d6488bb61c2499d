#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace allot::cli {

// Each row's amount, checked and kept in a temporary file. So a broken row is found before anything is spent,
// the input is read once, and memory does not grow with it.
class ReplayRows {
 public:
  // `columns` is "A" or "A+B". Throws text::BadInput.
  ReplayRows(const std::string& path, const std::string& columns,
             const std::function<void(std::uint64_t)>& on_progress);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  // Rows that were skipped, as all their columns are blank.
  [[nodiscard]] std::uint64_t empty_rows() const { return empty_; }
  // The part of `buffer` that rows from `first` on have filled. Forked processes may call it at once.
  [[nodiscard]] std::span<const std::uint64_t> read(std::uint64_t first,
                                                    std::span<std::uint64_t> buffer) const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> spool_;
  std::uint64_t size_ = 0;
  std::uint64_t empty_ = 0;
};

}  // namespace allot::cli
