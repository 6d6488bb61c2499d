// Times a workload from client processes against a fresh daemon.
#pragma once

#include "bench/speed/case.hpp"
#include "bench/speed/draws.hpp"
#include "bench/speed/servers.hpp"

namespace allot::bench {

// One process's part of a workload. Each method throws at an answer that it does not expect.
class Caller {
 public:
  virtual ~Caller() = default;
  // One call for each draw.
  virtual void run(Draws draws) = 0;
  virtual void sync() = 0;
  // Commits what is in flight, and returns all that this caller has added to the workload's pool.
  virtual std::uint64_t finish() { return 0; }
};

struct Workload {
  Deployment deployment;
  std::function<std::unique_ptr<Caller>(const Address&)> connect;
  std::string pool;  // if named, it must end with what the callers committed, and with nothing reserved
  std::uint64_t calls = kCalls;
  unsigned processes = 1;
  bool metered = false;
};

// The calls before the timing, which touch the pages and let allowances grow.
inline std::uint64_t warm_up_for(std::uint64_t calls) { return calls / 8; }

Figures measure(const Workload& workload);

}  // namespace allot::bench
