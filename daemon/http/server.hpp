#pragma once

#include "daemon/config/principals.hpp"
#include "daemon/http/router.hpp"

#include <memory>
#include <string>

namespace allot::http {

// HTTP/1.1 on a thread of its own, which sleeps while nobody calls. A slow or idle connection holds no
// thread.
class Server {
 public:
  // Listens at once. Throws std::runtime_error, naming the address or file at fault.
  Server(const config::HttpSettings& settings, Router router);
  // Closes every connection. A `Respond` may still be called, and does nothing.
  ~Server();

  // "http://127.0.0.1:8780", with the port that was chosen if the config said 0.
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
  std::string url_;
};

}  // namespace allot::http
