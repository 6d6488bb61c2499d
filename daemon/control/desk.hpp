// One site's side of the control socket: its operations, a thread that reads its callers' requests, and two
// workers for whatever reads the ledger. Sites share none of these, so a flood at one desk slows no other.
#pragma once

#include <chrono>
#include <memory>

#include "daemon/control/request.hpp"

namespace allot::server {

class Desk {
 public:
  Desk();
  ~Desk();

  // Before the server runs.
  void route(const std::string& op, Role needed, Route route);
  // Runs `work` on a worker and answers with what it returns or throws.
  void answer_from_worker(const Reply& reply, std::function<Json()> work);
  // Runs `work` on a worker every `period`, never twice at once. What it throws is logged.
  void repeat(std::chrono::milliseconds period, std::function<void()> work);

  struct State;  // see session.hpp
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace allot::server
