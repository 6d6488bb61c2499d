// One thread calls `check`, and any may call `client`.
#pragma once

#include <allot/allot.hpp>

#include <atomic>
#include <optional>
#include <string>

namespace allot::envoy {

// The connection to a daemon that may start after this program. Once made, it follows restarts by itself.
class DaemonLink {
 public:
  explicit DaemonLink(std::string socket) : socket_(std::move(socket)) {}

  // Null until a check has found a daemon.
  [[nodiscard]] const Client* client() const {
    // Pairs with the release in `check`, which publishes `client_`.
    return is_connected_.load(std::memory_order_acquire) ? &*client_ : nullptr;
  }
  // Connects if need be. Returns why the daemon cannot serve, or nothing if it can.
  std::optional<std::string> check();

 private:
  std::string socket_;
  std::optional<Client> client_;
  std::optional<Quota> probe_;
  std::atomic<bool> is_connected_ = false;
};

}  // namespace allot::envoy
