#pragma once

#include "bench/harness/process.hpp"

namespace allot::harness {

// Where this build put allot and allotd.
Path built_programs();

// A real allotd, with its config, socket, data and segment in folders that go with this object.
// The config may have a [segment] section; the harness sets its `directory`.
class Daemon {
 public:
  // Returns once it is ready.
  explicit Daemon(const std::string& config, Path programs = built_programs());

  // Throws, with the daemon's log, if it does not become ready.
  void start();
  // Starts it without waiting, for a start that should fail.
  Process& launch();
  Finished stop();  // SIGTERM
  void kill();      // SIGKILL
  void restart() {
    stop();
    start();
  }
  // As a reboot does. The daemon must be down.
  void lose_segment() const;
  // It takes effect on the next reload or start.
  void write_config(const std::string& config) const;

  // The command line of `allot ARGUMENTS` for this daemon, to give to a Process.
  [[nodiscard]] Words command(const Words& arguments) const;
  Finished allot(const Words& arguments, std::string_view input = {}) const;
  // The reply of `allot --json ARGUMENTS`, with its exit code added as "exit".
  Json ask(Words arguments, std::string_view input = {}) const;
  // What `allot ledger verify` replies.
  [[nodiscard]] Json verify() const { return ask({"ledger", "verify", "--data-dir", data_dir()}); }

  [[nodiscard]] Process& process() { return *process_; }
  [[nodiscard]] std::string log() const { return process_->out() + process_->err(); }
  [[nodiscard]] const TempDir& folder() const { return folder_; }
  [[nodiscard]] std::string socket() const { return folder_.path() / "allot.sock"; }
  [[nodiscard]] std::string data_dir() const { return folder_.path() / "data"; }
  [[nodiscard]] std::string config_path() const { return folder_.path() / "allot.toml"; }
  [[nodiscard]] const Path& segment_dir() const { return segments_.path(); }

 private:
  Path programs_;
  TempDir folder_;
  TempDir segments_{"/dev/shm"};
  std::optional<Process> process_;
};

}  // namespace allot::harness
