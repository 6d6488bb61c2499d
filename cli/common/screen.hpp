// The whole terminal, through ncurses. It is given back as it was found.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace allot::cli {

enum class Ink : std::uint8_t { plain, strong, faint, heading, good, warning, bad };

struct Span {
  std::string text;  // printable UTF-8
  Ink ink = Ink::plain;
};
using ScreenLine = std::vector<Span>;

// In a terminal's cells, where a character may take none or two.
std::size_t columns_of(const std::string& text);
// Padded, or cut with an ellipsis, to exactly that many.
std::string fitted(const std::string& text, std::size_t columns);

class Screen {
 public:
  enum class Key : std::uint8_t { none, resize, quit, sort, up, down, page_up, page_down, first, last };

  // Whether a person is there, at a terminal that can be drawn on.
  static bool is_available();

  // Throws text::BadInput for an unknown $TERM.
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  [[nodiscard]] std::size_t width() const;
  [[nodiscard]] std::size_t height() const;
  void draw(const std::vector<ScreenLine>& picture);
  // SIGINT, SIGTERM and SIGHUP are `quit` too.
  Key await_key(std::chrono::milliseconds patience);
};

}  // namespace allot::cli
