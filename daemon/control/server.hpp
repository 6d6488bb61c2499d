// The control thread: the Unix socket, signals and timers, and two workers for whatever reads the ledger.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "daemon/control/request.hpp"

namespace allot::server {

class Server {
 public:
  using Roles = std::function<Role(const Peer&)>;

  explicit Server(Roles roles);
  ~Server();

  void route(const std::string& op, Role needed, Route route);
  // Runs `work` on a worker and answers with what it returns or throws.
  void answer_from_worker(const Reply& reply, std::function<Json()> work);
  // Runs `work` on a worker every `period`, never twice at once. What it throws is logged.
  void repeat(std::chrono::milliseconds period, std::function<void()> work);
  void on_hangup(std::function<void()> handler);

  // Throws if another daemon is listening there.
  void listen(const std::filesystem::path& socket);
  // Until SIGINT, SIGTERM or `stop`. The socket is gone and the workers are idle when it returns.
  void run();
  // From any thread.
  void stop();

 private:
  class Session;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace allot::server
