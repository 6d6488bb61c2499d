#include "cli/quotas/descendants.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <system_error>
#include <vector>

namespace allot::cli {
namespace {

sigset_t child_signal() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  return set;
}

// A child's id cannot be reused until it is reaped, so these are safe to signal.
std::vector<pid_t> live_children() {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ostringstream content;
    content << std::ifstream(entry.path() / "stat").rdbuf();
    // "pid (name) state parent ...", and the name may hold anything.
    const std::string stat = content.str();
    std::istringstream head(stat);
    std::istringstream tail(stat.substr(stat.rfind(')') + 1));
    pid_t pid = 0;
    pid_t parent = 0;
    char state = 0;
    if (head >> pid && tail >> state >> parent && parent == getpid()) children.push_back(pid);
  }
  return children;
}

}  // namespace

pid_t start_child(const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int code = EXIT_FAILURE;
  try {
    if (getppid() == parent) code = body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "allot: %s\n", error.what());
  }
  std::fflush(nullptr);
  _exit(code);
}

void hold_child_signals() {
  // If it were left ignored, the kernel would discard the children's exit codes.
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t set = child_signal();
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

void await_child_signal(std::chrono::milliseconds timeout) {
  const sigset_t set = child_signal();
  const timespec wait{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
  sigtimedwait(&set, nullptr, &wait);
}

bool reap_children(const std::function<void(pid_t, int)>& on_ended) {
  for (;;) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG);
    if (pid <= 0) return pid == 0;
    if (on_ended) on_ended(pid, status);
  }
}

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void end_descendants(std::chrono::milliseconds grace) {
  const auto deadline = std::chrono::steady_clock::now() + grace;
  std::set<pid_t> warned;
  // Each round ends one generation, whose children then become ours.
  while (reap_children()) {
    const bool late = std::chrono::steady_clock::now() >= deadline;
    for (const pid_t child : live_children()) {
      if (late || warned.insert(child).second) kill(child, late ? SIGKILL : SIGTERM);
    }
    await_child_signal(std::chrono::milliseconds(50));
  }
}

pid_t make_process_group() {
  const pid_t founder = start_child([] { return setpgid(0, 0); });
  siginfo_t ended{};
  waitid(P_PID, founder, &ended, WEXITED | WNOWAIT);
  return founder;
}

DeathPact::DeathPact() {
  if (pipe2(ends_.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
}

void DeathPact::bind(pid_t group) const {
  for (const int end : ends_) {
    fcntl(end, F_SETOWN, -group);
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

}  // namespace allot::cli
