#pragma once

#include <stdexcept>

#include "daemon/config/fleet.hpp"

namespace httplib {
class Client;
}

namespace allot::fleet {

// The other side could not be reached, or refused. A write may or may not have taken effect.
class Unreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// It connects at its first request, stays connected, and checks the server's certificate. `url` has a
// scheme and a port, and no path.
std::unique_ptr<httplib::Client> open_web_client(const std::string& url, const config::ClientTls& tls,
                                                 std::chrono::milliseconds timeout);
// After a request of this thread has ended in httplib::Error::SSLConnection.
std::string describe_failed_handshake();

}  // namespace allot::fleet
