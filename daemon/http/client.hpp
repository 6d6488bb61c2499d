// An HTTP/1.1 client of one server, for a thread that may block.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "daemon/config/fleet.hpp"

namespace allot::http {

// The other side could not be reached, or refused. A write may or may not have taken effect.
class Unreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct RequestFailed : Unreachable {
  RequestFailed(const std::string& message, bool sent) : Unreachable(message), sent(sent) {}
  bool sent;  // whether the request may have been acted on
};

struct Post {
  std::string path;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
  std::chrono::milliseconds patience;  // for each part of the answer
};

struct AnswerHead {
  int status;
  std::string content_type;
};

// It connects at its first request, stays connected, checks the server's certificate, and follows no
// redirect.
class WebClient {
 public:
  // `origin` has a scheme and a port, and no path. Throws Unreachable if a file of `tls` cannot be used.
  WebClient(const std::string& origin, const config::ClientTls& tls, std::chrono::milliseconds timeout);
  ~WebClient();

  // Gives the body to `receive` as it comes, until that returns false. Throws RequestFailed.
  AnswerHead post(const Post& request, const std::function<bool(std::string_view)>& receive);
  // From any thread: breaks the request that is under way, if there is one.
  void interrupt();
  [[nodiscard]] std::uint64_t times_connected() const;

 private:
  class Link;
  std::unique_ptr<Link> link_;
};

}  // namespace allot::http
