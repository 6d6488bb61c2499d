// A client beside the work, in a process of its own, that tells what the work made it wait.
#pragma once

#include "bench/speed/case.hpp"
#include "bench/speed/servers.hpp"

namespace allot::bench {

// The longest of each.
struct Waits {
  Clock::duration call;    // a reserve and its commit
  Clock::duration expiry;  // past the deadline of an abandoned hold, which the daemon must first book
  Clock::duration sync;    // which includes the disk
};

struct ProbeOptions {
  bool keyed = false;
  bool syncs = false;
};

class Probe {
 public:
  // The quotas that it needs.
  static std::string config();

  explicit Probe(const Address& address, ProbeOptions options = {});
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  // Since the last time. Throws if any of its calls was refused.
  Waits take_waits();

  struct Shared;

 private:
  std::shared_ptr<Shared> shared_;
  pid_t pid_;
};

}  // namespace allot::bench
