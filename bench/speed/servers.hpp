// Real servers for one run of one case, seen only from outside: by their config, their commands and /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace allot::bench {

struct Deployment {
  std::string config;
  // What a build with fixed tables must be given, where its defaults are too small.
  std::uint64_t quotas = 0;
  std::uint64_t holds = 0;
  std::uint64_t keys = 0;
  std::vector<std::string> domain_prefixes;  // with any, clients attach to a trust domain that has them
  bool encrypted = false;
  bool fleet = false;  // with three etcd members
};

struct Address {
  std::string socket;
  std::string domain;
};

// User and system time, of all its threads.
double cpu_seconds(pid_t process);

class Allotd {
 public:
  // Returns once it is ready.
  explicit Allotd(const Deployment& deployment);
  ~Allotd();

  [[nodiscard]] Address address() const;
  [[nodiscard]] pid_t pid() const;

  // Runs `allot ARGUMENTS`, which must succeed.
  void command(const std::vector<std::string>& arguments) const;
  [[nodiscard]] double status(const char* field) const;
  void reload(const std::string& config);
  // Runs `work` with the daemon stopped by SIGSTOP.
  void while_stopped(const std::function<void()>& work) const;
  // Kills it, and returns the milliseconds until the next one is ready.
  double restart_ms(bool keep_segment);

  [[nodiscard]] double ledger_bytes() const;
  [[nodiscard]] std::size_t ledger_files() const;
  // The segment's allocated pages and the daemon's other resident memory, now and at its peak.
  [[nodiscard]] double memory_bytes() const;
  [[nodiscard]] double peak_memory_bytes() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// On a Unix socket, with its append-only file on.
class RedisServer {
 public:
  RedisServer();
  ~RedisServer();

  [[nodiscard]] std::string socket() const;
  [[nodiscard]] pid_t pid() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace allot::bench
