// What a long command is doing, on one line of standard error. Nothing is shown unless that is a terminal,
// nor by a command that is soon done.
#pragma once

#include <chrono>
#include <future>
#include <string>

namespace allot::cli {

class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  [[nodiscard]] bool is_seen() const { return on_terminal_; }
  // Cheap enough to call often. The time that has passed is added.
  void show(const std::string& doing);
  // Before anything else is printed.
  void clear();

 private:
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_;
  std::chrono::steady_clock::time_point next_;
};

// For work that cannot say how far it is. It may run on another thread.
template <class Work>
auto with_progress(const std::string& doing, Work work) {
  Progress progress;
  if (!progress.is_seen()) return work();
  auto result = std::async(std::launch::async, std::move(work));
  while (result.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) progress.show(doing);
  return result.get();
}

}  // namespace allot::cli
