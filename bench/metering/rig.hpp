// A real allotd in a temporary folder, and producers that post to it over HTTP. Failures throw.
#pragma once

#include "bench/harness/daemon.hpp"

#include <httplib.h>
#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <random>
#include <string>

namespace allot::bench {

inline constexpr std::size_t kBatchEvents = 1000;

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  }

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

class Rig {
 public:
  explicit Rig(bool encrypted);

  void restart();
  [[nodiscard]] httplib::Client connect() const;
  [[nodiscard]] std::string socket() const { return daemon_.socket(); }
  [[nodiscard]] double peak_megabytes() const;
  [[nodiscard]] double cpu_seconds() const;
  [[nodiscard]] double data_megabytes() const;

 private:
  void find_daemon();

  harness::TempDir keys_;
  harness::Daemon daemon_;
  std::string url_;
  pid_t pid_ = 0;
};

// Events with random 128-bit ids and random times in September 2024. A seed always gives the same batch.
std::string make_batch(std::uint64_t seed, std::size_t events, const char* tenant_prefix, unsigned tenants);
// Returns the HTTP status. With a 200, every event must have had the `expected` verdict.
int post_batch(httplib::Client& client, const std::string& batch, std::size_t events,
               const char* expected = "accepted");

void run_sqlite_baseline(std::uint64_t stored);

}  // namespace allot::bench
