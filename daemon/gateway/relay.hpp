// Carries out a domain's HTTP requests in a child, `allot relay`, which is an ordinary client of that domain.
//
// The client library trusts its segment, and a domain's users can write theirs. In a process of its own, it
// can be crashed or hung by them at no cost to the daemon. It starts at the first order, and after each
// death.
//
// Callers send under the mutex, and one thread listens for answers.
// 1. Each order is answered once: by the child, by a refusal, or as `unavailable` when the child ends.
// 2. No `done` runs with the mutex held.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>

#include "daemon/orders/runner.hpp"
#include "daemon/socket/request.hpp"

namespace allot::gateway {

class Relay final : public orders::Executor {
 public:
  Relay(std::string domain, std::filesystem::path socket);
  ~Relay() override;

  void submit(orders::Order order, Done done) override;

 private:
  using Clock = std::chrono::steady_clock;
  struct Pending {
    Done done;
    Clock::time_point deadline;
  };

  // With the mutex. Throws server::Refused.
  void send(const orders::Order& order, const Done& done);
  void start_child();

  void listen();
  // Returns false when the child is dead or stuck.
  bool take_answer();
  void end_child();

  const std::string domain_;
  const std::filesystem::path socket_;
  const std::filesystem::path program_;
  std::mutex mutex_;
  std::condition_variable child_started_;
  pid_t child_ = 0;
  shm::Descriptor channel_;  // only the listener closes it
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t next_ticket_ = 0;
  bool stopping_ = false;
  std::thread listener_;
};

}  // namespace allot::gateway
