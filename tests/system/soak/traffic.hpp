// What an API gateway and its dashboard do, each on a thread, with a tally of what each tenant has used.
#pragma once

#include <thread>

#include "tests/system/soak/rig.hpp"

namespace allot::soak {

struct Used {
  std::atomic<std::uint64_t> tokens = 0;
  std::atomic<std::uint64_t> images = 0;
};

// Microseconds, by the name of the operation.
using Latencies = std::map<std::string, std::vector<double>>;
inline constexpr const char* kPairName = "reserve and commit";  // the others go over HTTP

class Traffic {
 public:
  Traffic(Domain& hosted, std::size_t tenants, unsigned calls_a_second);

  // Returns once every operation that was begun has its final answer, with those that were wrong.
  Faults stop();
  // Since the last call.
  Latencies take_latencies();
  [[nodiscard]] const std::vector<Used>& used() const { return used_; }
  [[nodiscard]] std::uint64_t calls() const { return calls_; }

 private:
  void repeat(std::chrono::microseconds period, std::function<void(std::uint64_t)> work);
  void call_through_the_library(std::uint64_t number);
  void call_over_http(std::uint64_t number);
  void poll(std::uint64_t number);
  // Sends it again for as long as the daemon is down or busy.
  void insist(const std::string& name, const std::function<Answer()>& request);
  void note_latency(const std::string& name, std::chrono::steady_clock::time_point began);

  Domain& hosted_;
  std::vector<Used> used_;
  std::vector<Quota> quotas_;
  std::string old_id_;
  std::atomic<std::uint64_t> calls_ = 0;
  std::mutex mutex_;  // for the next two
  Latencies latencies_;
  Faults faults_;
  std::vector<std::jthread> threads_;
};

}  // namespace allot::soak
