#include "cli/common/screen.hpp"

#include "base/text/bad_input.hpp"

#define NCURSES_NOMACROS
#include <curses.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <clocale>
#include <csignal>
#include <cwchar>

namespace allot::cli {
namespace {

volatile std::sig_atomic_t told_to_quit = 0;

// Names are UTF-8 whatever the user's locale, as in every other command's output.
void use_utf8() { [[maybe_unused]] static const char* const chosen = std::setlocale(LC_CTYPE, "C.UTF-8"); }

struct Extent {
  std::size_t bytes = 0;
  std::size_t columns = 0;
};

// Of as many whole characters as fit.
Extent extent_within(const std::string& text, std::size_t most_columns) {
  use_utf8();
  Extent extent;
  while (extent.bytes < text.size()) {
    wchar_t character = 0;
    const int size = std::mbtowc(&character, &text[extent.bytes], text.size() - extent.bytes);
    const int width = wcwidth(character);
    const std::size_t next = extent.columns + (width < 0 ? 1 : width);
    if (size <= 0 || next > most_columns) break;
    extent = {extent.bytes + size, next};
  }
  return extent;
}

attr_t attributes_of(Ink ink) {
  const std::array<attr_t, 7> by_ink{A_NORMAL,
                                     A_BOLD,
                                     A_DIM,
                                     A_REVERSE,
                                     static_cast<attr_t>(COLOR_PAIR(COLOR_GREEN)),
                                     static_cast<attr_t>(COLOR_PAIR(COLOR_YELLOW)),
                                     static_cast<attr_t>(COLOR_PAIR(COLOR_RED))};
  return by_ink.at(static_cast<std::size_t>(ink));
}

bool has_hung_up() {
  pollfd input{STDIN_FILENO, 0, 0};
  return poll(&input, 1, 0) > 0;
}

}  // namespace

std::size_t columns_of(const std::string& text) { return extent_within(text, SIZE_MAX).columns; }

std::string fitted(const std::string& text, std::size_t columns) {
  if (const std::size_t whole = columns_of(text); whole <= columns)
    return text + std::string(columns - whole, ' ');
  if (columns == 0) return {};
  const Extent kept = extent_within(text, columns - 1);
  return text.substr(0, kept.bytes) + "…" + std::string(columns - 1 - kept.columns, ' ');
}

bool Screen::is_available() {
  const char* const type = std::getenv("TERM");
  return isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1 && type != nullptr &&
         std::string_view(type) != "dumb";
}

Screen::Screen() {
  use_utf8();
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, [](int) { told_to_quit = 1; });
  if (newterm(nullptr, stdout, stdin) == nullptr)
    throw text::BadInput("$TERM names no terminal that is known here; use --count 1 for plain text");
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  const char* const no_color = std::getenv("NO_COLOR");
  if (no_color != nullptr && *no_color != '\0') return;
  start_color();
  use_default_colors();
  for (const short color : std::to_array<short>({COLOR_GREEN, COLOR_YELLOW, COLOR_RED}))
    init_pair(color, color, -1);
}

Screen::~Screen() { endwin(); }

std::size_t Screen::width() const { return getmaxx(stdscr); }
std::size_t Screen::height() const { return getmaxy(stdscr); }

void Screen::draw(const std::vector<ScreenLine>& picture) {
  erase();
  for (std::size_t row = 0; row < std::min(picture.size(), height()); ++row) {
    move(static_cast<int>(row), 0);
    std::size_t room = width();
    for (const Span& span : picture[row]) {
      const Extent shown = extent_within(span.text, room);
      attrset(static_cast<int>(attributes_of(span.ink)));
      addnstr(span.text.c_str(), static_cast<int>(shown.bytes));
      room -= shown.columns;
      if (shown.bytes < span.text.size()) break;
    }
  }
  refresh();
}

Screen::Key Screen::await_key(std::chrono::milliseconds patience) {
  timeout(static_cast<int>(patience.count()));
  const int key = getch();
  if (told_to_quit != 0 || has_hung_up()) return Key::quit;
  // clang-format off
  switch (key) {
    case KEY_RESIZE: return Key::resize;
    case 'q': return Key::quit;
    case 's': return Key::sort;
    case KEY_UP: case 'k': return Key::up;
    case KEY_DOWN: case 'j': return Key::down;
    case KEY_PPAGE: return Key::page_up;
    case KEY_NPAGE: case ' ': return Key::page_down;
    case KEY_HOME: case 'g': return Key::first;
    case KEY_END: case 'G': return Key::last;
    default: return Key::none;
  }
  // clang-format on
}

}  // namespace allot::cli
