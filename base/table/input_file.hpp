#pragma once

#include "base/table/gunzip.hpp"

#include <optional>
#include <string>
#include <vector>

namespace allot::text {

// A file or a pipe, unpacked if it is gzipped. Throws BadInput with the cause alone: the caller knows the
// place.
class InputFile {
 public:
  // A `path` of "-" is standard input.
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // As much as is there, waiting only if that is nothing. Empty at the end. Good until the next call.
  std::string_view read();
  // Whether `read` has something within a moment.
  [[nodiscard]] bool has_more_now() const;

 private:
  bool fetch(std::size_t at_least);

  int file_;
  bool begun_ = false;
  std::vector<char> block_;
  std::string_view unread_;  // of `block_`
  std::optional<Gunzip> gunzip_;
  std::vector<char> unpacked_;
};

}  // namespace allot::text
