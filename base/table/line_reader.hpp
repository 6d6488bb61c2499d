#pragma once

#include "base/table/input_file.hpp"

#include <cstdint>
#include <string>
#include <string_view>

namespace allot::text {

// Reads lines that end in LF, CRLF or CR in bounded memory, and drops byte-order marks before them.
class LineReader {
 public:
  // A `path` of "-" is standard input. Messages call it `name`. Throws BadInput.
  LineReader(const std::string& path, std::string name, std::size_t max_line_bytes);

  // False at the end. A line past the limit is skipped and throws BadInput; reading can go on after it.
  bool next();
  // Makes the next call give the current line again.
  void put_back() { repeat_ = true; }

  [[nodiscard]] std::string_view line() const { return line_; }
  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] std::size_t max_line_bytes() const { return max_line_bytes_; }

  // Throws BadInput: "name:line: reason".
  [[noreturn]] void fail(std::uint64_t line, std::string_view reason) const;

 private:
  int next_byte();

  std::optional<InputFile> file_;
  std::string_view unread_;
  std::string name_;
  std::size_t max_line_bytes_;
  std::string line_;
  std::uint64_t number_ = 0;
  bool repeat_ = false;
  bool after_cr_ = false;
  bool inside_long_line_ = false;
  bool ended_ = false;
};

}  // namespace allot::text
