// Real processes and folders that clean up after themselves. Failures throw.
#pragma once

#include <sys/types.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace allot::harness {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
using Path = std::filesystem::path;

inline constexpr std::chrono::seconds kPatience{60};

// Whether `condition` came true in time.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds patience = kPatience);

std::string read_file(const Path& path);
void write_file(const Path& path, std::string_view content);

class TempDir {
 public:
  explicit TempDir(const Path& parent = std::filesystem::temp_directory_path());
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const Path& path() const { return path_; }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const;

 private:
  Path path_;
};

struct Finished {
  int code;  // 128 plus the signal, if one ended it
  std::string out;
  std::string err;

  [[nodiscard]] Json json() const { return Json::parse(out); }
  // An array of the objects on each line.
  [[nodiscard]] Json json_lines() const;
  friend std::ostream& operator<<(std::ostream& stream, const Finished& run) {
    return stream << "exit " << run.code << "\n" << run.out << run.err;
  }
};

// A child in a process group of its own. It is killed with this object, or with the thread that made it.
class Process {
 public:
  explicit Process(Words command, std::string_view input = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  [[nodiscard]] bool running();
  Finished wait(std::chrono::milliseconds patience = kPatience);
  // So far.
  [[nodiscard]] std::string out() const { return read_file(streams_.path() / "out"); }
  [[nodiscard]] std::string err() const { return read_file(streams_.path() / "err"); }

 private:
  TempDir streams_;
  pid_t pid_ = 0;
  std::optional<int> code_;
};

inline Finished run(const Words& command, std::string_view input = {}) {
  return Process(command, input).wait();
}

}  // namespace allot::harness
