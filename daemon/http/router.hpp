#pragma once

#include "daemon/http/message.hpp"

#include <variant>

namespace allot::http {

struct Route {
  std::string method;
  std::string path;        // a part written {} matches any one part
  std::string_view scope;  // what the token needs; empty: no token
  // Runs on the server's thread, and must not block.
  std::function<void(Request, const Respond&)> handle;
  std::size_t max_body_bytes = 0;
};

class Router {
 public:
  using Authenticate = std::function<config::PrincipalPtr(std::string_view token)>;
  // Is told of a known token that lacks a route's scope.
  using Refused = std::function<void(const Request&)>;

  explicit Router(
      Authenticate authenticate, Refused refused = [](const Request&) {})
      : authenticate_(std::move(authenticate)), refused_(std::move(refused)) {}

  void add(Route route) { routes_.push_back(std::move(route)); }
  // Needs only the headers, so a stranger's body is never stored.
  std::variant<const Route*, Response> admit(Request& request) const;

 private:
  std::optional<Response> check_token(Request& request, const Route& route) const;

  Authenticate authenticate_;
  Refused refused_;
  std::vector<Route> routes_;
};

}  // namespace allot::http
