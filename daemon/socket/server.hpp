// The control socket and the signals. It hands each connection to the dispatcher of its caller's domain.
//
// 1. Dispatchers and routes are added before `run`, and are only read from then on.
// 2. The thread in `run` accepts and takes signals, and never reads a request.
// 3. A session's socket is used only on its dispatcher's thread; a Reply posts its answer there.
#pragma once

#include <filesystem>

#include "daemon/socket/dispatcher.hpp"

namespace allot::server {

// Says who a caller is and where it may go. Called from any thread.
class Authenticator {
 public:
  struct Pass {
    Role role;
    std::string domain;  // empty for the host's own domain
  };

  virtual ~Authenticator() = default;
  [[nodiscard]] virtual Pass admit(const Peer& peer) const = 0;
  // The domain that is to answer. Throws Refused.
  [[nodiscard]] virtual std::string direct(const Json& request, const Peer& peer, const Pass& pass) const = 0;
};

class SocketServer {
 public:
  SocketServer();
  ~SocketServer();

  // Makes it if it is new, which is only before the server runs. The host's own has an empty name.
  Dispatcher& dispatcher(const std::string& domain);
  // The host's own. A domain's users cannot reach its routes.
  Dispatcher& host();

  void on_hangup(std::function<void()> handler);

  // Throws if another daemon is listening there.
  void listen(const std::filesystem::path& socket);
  // Until SIGINT, SIGTERM or `stop`. The socket is gone and every dispatcher is idle when it returns. Past
  // `most_requests`, callers wait in the socket's backlog.
  void run(const Authenticator& authenticator, std::size_t most_requests);
  // From any thread.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace allot::server
