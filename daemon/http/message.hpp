#pragma once

#include "daemon/config/principals.hpp"

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allot::http {

using Pairs = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;
  std::string target;
  Pairs headers;  // names in lower case
  std::string body;

  // Filled in by the router.
  std::vector<std::string> captures;  // the path's parts that the route has as {}, decoded
  Pairs query;
  config::PrincipalPtr principal;

  // Empty if absent.
  [[nodiscard]] std::string_view header(std::string_view name) const;
  // Content-Type in lower case, without its parameters.
  [[nodiscard]] std::string media_type() const;
};

struct Response {
  unsigned status = 200;
  std::string body;
  std::string content_type;  // empty for JSON
  std::string headers;       // as they are sent

  // No part may have a line break.
  template <class... Parts>
  void add_header(std::string_view name, const Parts&... value) {
    headers.append(name).append(": ");
    (headers.append(value), ...);
    headers.append("\r\n");
  }
};

// Call it once, from any thread.
using Respond = std::function<void(Response)>;

// {"status": ..., "message": ...}
Response failure(unsigned code, std::string_view status, std::string_view message);
// The HTTP code for one of Allot's statuses.
unsigned code_for(std::string_view status);

// A % that begins no escape stands for itself.
std::string percent_decoded(std::string_view text);

}  // namespace allot::http
