// One domain's side of the control socket: its operations, a thread that reads its callers' requests, and
// workers for whatever blocks. Domains share none of these, so a flood at one dispatcher slows no other.
#pragma once

#include <chrono>
#include <memory>

#include "daemon/socket/request.hpp"

namespace allot::server {

// Each has two workers of its own, so that slow work delays no decision.
enum class Queue : std::uint8_t {
  prompt,   // short, and somebody's decision may wait for it
  lookups,  // reads the ledger
  chores,   // may wait for etcd or copy files
};

// On a queue other than `prompt`, whose work is bounded by the requests under way.
inline constexpr unsigned kMaxQueuedAnswers = 256;

class Dispatcher {
 public:
  Dispatcher();
  ~Dispatcher();

  // Before the server runs.
  void route(const std::string& op, Role needed, Route route);
  // Runs `work` on a worker and answers with what it returns or throws; or with `busy`, if the queue is full.
  void answer_from_worker(const Reply& reply, std::function<Json()> work, Queue queue = Queue::prompt);
  // Runs `work` on a worker every `period`, never twice at once. What it throws is logged.
  void repeat(std::chrono::milliseconds period, std::function<void()> work, Queue queue = Queue::prompt);

  struct State;  // see session.hpp
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace allot::server
