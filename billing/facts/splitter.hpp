#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace allot::billing {

// Cuts a stream into events without parsing them, so that a broken one spoils only itself. It holds one
// event in memory, cut a byte past the size limit.
class Splitter {
 public:
  enum class Layout {
    lines,    // JSON Lines
    array,    // a batch
    objects,  // one after another, each on any number of lines
  };
  using Emit = std::function<void(std::string_view event, std::uint64_t line)>;

  // Judges by the stream's first bytes.
  static Layout layout_of(std::string_view start);

  Splitter(Layout layout, Emit emit) : layout_(layout), emit_(std::move(emit)) {}

  void feed(std::string_view bytes);
  // False if an array was left open, so that events may be missing.
  bool finish();

 private:
  void feed_lines(std::string_view bytes);
  void feed_nested(std::string_view bytes);
  std::size_t skip_string(std::string_view bytes, std::size_t at);
  void keep(std::string_view bytes);
  void flush();

  Layout layout_;
  Emit emit_;
  std::string event_;
  std::uint64_t line_ = 1;
  std::uint64_t event_line_ = 1;
  std::uint64_t depth_ = 0;
  bool started_ = false;
  bool in_array_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace allot::billing
