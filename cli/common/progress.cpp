#include "cli/common/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <utility>

namespace allot::cli {
namespace {

constexpr std::chrono::milliseconds kQuietAtFirst(300);
constexpr std::chrono::milliseconds kRedrawEvery(100);

}  // namespace

Progress::Progress()
    : on_terminal_(isatty(STDERR_FILENO) == 1),
      start_(std::chrono::steady_clock::now()),
      next_(start_ + kQuietAtFirst) {}

void Progress::show(const std::string& doing) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now < next_) return;
  next_ = now + kRedrawEvery;
  std::string line = fmt::format("{} ({:.1f} s)", doing, std::chrono::duration<double>(now - start_).count());
  // A line that wraps cannot be drawn over.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0)
    line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1));
  std::fprintf(stderr, "\r%s\033[K", line.c_str());
  drawn_ = true;
}

void Progress::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace allot::cli
