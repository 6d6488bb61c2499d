#include "billing/facts/splitter.hpp"

#include <algorithm>

#include "billing/facts/event.hpp"

namespace allot::billing {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlank), text.size()));
}

}  // namespace

Splitter::Layout Splitter::layout_of(std::string_view start) {
  start = after_blanks(start);
  if (start.starts_with('['))
    return after_blanks(start.substr(1)).starts_with('[') ? Layout::lines : Layout::array;
  // A first line that is merely cut short is followed by another event, and not by a member.
  const std::size_t line_end = start.find('\n');
  const bool goes_on =
      line_end != std::string_view::npos && after_blanks(start.substr(line_end)).starts_with('"');
  const std::size_t last = start.find_last_not_of(kBlank, line_end);
  return goes_on && start[0] == '{' && (start[last] == '{' || start[last] == ',') ? Layout::objects
                                                                                  : Layout::lines;
}

void Splitter::feed(std::string_view bytes) {
  layout_ == Layout::lines ? feed_lines(bytes) : feed_nested(bytes);
}

void Splitter::feed_lines(std::string_view bytes) {
  for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;
       bytes.remove_prefix(end + 1)) {
    keep(bytes.substr(0, end));
    flush();
    event_line_ = ++line_;
  }
  keep(bytes);
}

// Returns where the string ends, or the end of `bytes`. No string holds a raw line feed, so one ends it too.
std::size_t Splitter::skip_string(std::string_view bytes, std::size_t at) {
  for (; at < bytes.size(); ++at) {
    const char c = bytes[at];
    if (c == '\n' || (c == '"' && !escaped_)) {
      in_string_ = escaped_ = false;
      return c == '\n' ? at : at + 1;
    }
    escaped_ = c == '\\' && !escaped_;
  }
  return at;
}

void Splitter::feed_nested(std::string_view bytes) {
  std::size_t kept = 0;
  const auto cut = [&](std::size_t end, std::size_t resume) {
    keep(bytes.substr(kept, end - kept));
    flush();
    kept = resume;
  };
  for (std::size_t at = 0; at < bytes.size();) {
    if (in_string_) {
      at = skip_string(bytes, at);
      continue;
    }
    const char c = bytes[at++];
    if (c == '\n') ++line_;
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') continue;
    if (depth_ == 0 && (c == ',' || c == (in_array_ ? ']' : '['))) {
      cut(at - 1, at);
      if (c != ',') in_array_ = !in_array_;
      continue;
    }
    if (!std::exchange(started_, true)) event_line_ = line_;
    in_string_ = c == '"';
    if (c == '{' || c == '[') ++depth_;
    if ((c != '}' && c != ']') || depth_ == 0) continue;
    if (--depth_ == 0) cut(at, at);
  }
  keep(bytes.substr(kept));
}

void Splitter::keep(std::string_view bytes) {
  if (event_.empty()) bytes = after_blanks(bytes);
  event_ += bytes.substr(0, kMaxEventBytes + 1 - event_.size());
}

void Splitter::flush() {
  if (event_.size() <= kMaxEventBytes) event_.erase(event_.find_last_not_of(kBlank) + 1);
  if (!event_.empty()) emit_(event_, event_line_);
  event_.clear();
  started_ = false;
}

bool Splitter::finish() {
  flush();
  return !in_array_;
}

}  // namespace allot::billing
