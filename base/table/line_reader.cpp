#include "base/table/line_reader.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"
#include "base/text/units.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

namespace allot::text {

LineReader::LineReader(const std::string& path, std::string name, std::size_t max_line_bytes)
    : name_(std::move(name)), max_line_bytes_(max_line_bytes) {
  try {
    file_.emplace(path);
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{}: {}", printable(name_), error.what()));
  }
}

int LineReader::next_byte() {
  try {
    if (unread_.empty()) unread_ = file_->read();
  } catch (const BadInput& error) {
    ended_ = true;
    fail(++number_, error.what());
  }
  if (unread_.empty()) return EOF;
  const auto byte = static_cast<unsigned char>(unread_.front());
  unread_.remove_prefix(1);
  return byte;
}

bool LineReader::next() {
  if (std::exchange(repeat_, false)) return true;
  if (ended_) return false;
  line_.clear();
  for (;;) {
    const int c = next_byte();
    if (std::exchange(after_cr_, c == '\r') && c == '\n') continue;
    if (c == EOF) {
      ended_ = true;
      if (line_.empty()) return false;
      break;
    }
    if (c == '\n' || c == '\r') {
      if (!std::exchange(inside_long_line_, false)) break;
    } else if (line_.size() == max_line_bytes_) {
      inside_long_line_ = true;
      fail(++number_, fmt::format("the line is longer than {}", format_bytes(max_line_bytes_)));
    } else if (!inside_long_line_) {
      line_.push_back(static_cast<char>(c));
    }
  }
  ++number_;
  if (line_.starts_with("\xef\xbb\xbf")) line_.erase(0, 3);
  return true;
}

void LineReader::fail(std::uint64_t line, std::string_view reason) const {
  throw BadInput(fmt::format("{}:{}: {}", printable(name_), line, reason));
}

}  // namespace allot::text
