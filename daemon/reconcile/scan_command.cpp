#include "daemon/reconcile/scan_command.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "base/text/printable.hpp"
#include "daemon/reconcile/baseline.hpp"
#include "shm/layout/mapping.hpp"

namespace allot::reconcile {
namespace {

constexpr off_t kMaxOutputBytes = 256 << 20;

// A file in memory, so that the command never waits for a reader.
class Capture {
 public:
  Capture() : file_(memfd_create("allot-scan", MFD_CLOEXEC)) {
    if (!file_) throw std::system_error(errno, std::generic_category(), "cannot capture a scan's output");
  }
  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", fd()); }
  [[nodiscard]] off_t size() const {
    struct stat status = {};
    fstat(fd(), &status);
    return status.st_size;
  }
  [[nodiscard]] std::string beginning() const {
    std::string bytes(400, '\0');
    bytes.resize(std::max<ssize_t>(pread(fd(), bytes.data(), bytes.size(), 0), 0));
    return text::printable(text::trim(bytes));
  }

 private:
  shm::Descriptor file_;
};

pid_t spawn(std::vector<std::string>& command, const std::filesystem::path& folder, int out, int err) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&files, folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);  // the daemon ignores SIGPIPE, and pipelines need it
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot run " + text::quote(command[0]));
  return child;
}

}  // namespace

std::vector<config::ScanRow> run_scan_command(std::vector<std::string> command,
                                              const std::filesystem::path& folder,
                                              const std::stop_token& stop) {
  const Capture out;
  const Capture err;
  const pid_t child = spawn(command, folder, out.fd(), err.fd());
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (stop.stop_requested() || out.size() + err.size() > kMaxOutputBytes) {
      kill(-child, SIGKILL);
      // A scan of a hung mount may not die, and must not keep the daemon.
      std::thread([child] { waitpid(child, nullptr, 0); }).detach();
      if (stop.stop_requested()) throw Stopped();
      throw std::runtime_error(fmt::format("the command printed more than {} MiB", kMaxOutputBytes >> 20));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (WIFSIGNALED(status))
    throw std::runtime_error(fmt::format("the command was ended by signal {}", WTERMSIG(status)));
  if (status != 0)
    throw std::runtime_error(
        fmt::format("the command exited with {}: {}", WEXITSTATUS(status), err.beginning()));
  return config::read_scan(out.path(), "its output");
}

}  // namespace allot::reconcile
