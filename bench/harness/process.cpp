#include "bench/harness/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace allot::harness {

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (std::chrono::microseconds pause(500); !condition();
       pause = std::min(pause * 2, decltype(pause)(20'000))) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

std::string read_file(const Path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const Path& path, std::string_view content) {
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    throw std::runtime_error("cannot write " + path.string());
  }
}

TempDir::TempDir(const Path& parent) {
  std::string pattern = parent / "allot-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, std::string_view content) const {
  write_file(path_ / name, content);
  return path_ / name;
}

Json Finished::json_lines() const {
  Json rows = Json::array();
  std::istringstream lines(out);
  for (std::string line; std::getline(lines, line);) rows.push_back(Json::parse(line));
  return rows;
}

Process::Process(Words command, std::string_view input) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  const Words streams{streams_.write("in", input), streams_.write("out", ""), streams_.write("err", "")};
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0);
  for (int stream = 0; stream < 3; ++stream) {
    dup2(open(streams[stream].c_str(), O_CLOEXEC | (stream == 0 ? O_RDONLY : O_WRONLY | O_APPEND)), stream);
  }
  execvp(argv[0], argv.data());
  _exit(127);
}

Process::~Process() {
  if (code_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (!code_) kill(pid_, number);
}

bool Process::running() {
  if (int status = 0; !code_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    code_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return !code_;
}

Finished Process::wait(std::chrono::milliseconds patience) {
  if (!eventually([&] { return !running(); }, patience))
    throw std::runtime_error("still running:\n" + out() + err());
  return {*code_, out(), err()};
}

}  // namespace allot::harness
