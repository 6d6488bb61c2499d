// Does to the daemon what an operator and bad luck would.
#pragma once

#include "bench/harness/daemon.hpp"
#include "tests/system/storm/board.hpp"

namespace allot::storm {

struct Record {
  std::uint64_t kills = 0;
  std::uint64_t kills_while_starting = 0;
  std::uint64_t clean_restarts = 0;
  std::uint64_t pauses = 0;
  std::uint64_t reloads = 0;
  std::uint64_t growths = 0;    // kills before which the segment had grown since the last
  std::uint64_t takeovers = 0;  // as of each daemon's last status
  std::vector<double> start_ms;
  std::vector<double> ready_to_exact_ms;
};

// Calls throw if the daemon dies by itself or stops answering.
class Director {
 public:
  Director(Board& board, std::uint64_t seed) : board_(board), dice_(seed), daemon_(config_for(variant_)) {}

  void meddle();
  void kill_and_restart();
  // Waits until nothing is held and the counters equal the ledger, then stops the daemon.
  void finish();

  [[nodiscard]] const harness::Daemon& daemon() const { return daemon_; }
  [[nodiscard]] std::string ledger_dir() const { return daemon_.data_dir() + "/ledger"; }
  [[nodiscard]] const Record& record() const { return record_; }

 private:
  harness::Json ask(const harness::Json& request);
  void start();
  void end(int signal);
  void measure_recovery();
  void reload();
  void turn_valve();

  Board& board_;
  Dice dice_;
  Variant variant_;
  harness::Daemon daemon_;
  Record record_;
  std::uint64_t memory_bytes_ = UINT64_MAX;
};

}  // namespace allot::storm
