#include "client/envoy/daemon_link.hpp"

namespace allot::envoy {

std::optional<std::string> DaemonLink::check() {
  if (!client_) {
    try {
      client_ = Client::connect({.socket = socket_});
    } catch (const Error& error) {
      return error.what();
    }
    // No such quota need exist: only a live daemon says that a name is unknown.
    probe_ = client_->quota("allot-envoy/health");
    is_connected_.store(true, std::memory_order_release);
  }
  const Result<Usage> usage = client_->query(*probe_);
  if (usage ? !usage->stale : usage.status() != Status::unavailable) return std::nullopt;
  return "allotd is stopped, frozen or dead, or cannot write its ledger";
}

}  // namespace allot::envoy
