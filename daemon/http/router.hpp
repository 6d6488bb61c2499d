#pragma once

#include "daemon/http/message.hpp"

#include <map>
#include <variant>

namespace allot::http {

struct Route {
  std::string method;
  std::string path;        // a part written {} matches any one part, and a last {*} all the rest
  std::string_view scope;  // what the token needs; empty: no token
  // Runs on the server's thread, and must not block.
  std::function<void(Request, Respond)> handle;
  std::size_t max_body_bytes = 0;
  // The names that may follow the ?; any other is refused. Unset, they are left to `handle`.
  std::optional<std::vector<std::string_view>> parameters;
};

class Router {
 public:
  using Authenticate = std::function<config::PrincipalPtr(std::string_view token)>;
  // Is told of a known token that lacks a route's scope.
  using Refused = std::function<void(const Request&)>;

  explicit Router(
      Authenticate authenticate, Refused refused = [](const Request&) {})
      : authenticate_(std::move(authenticate)), refused_(std::move(refused)) {}

  void add(Route route) { routes_[""].push_back(std::move(route)); }
  // The routes of `other` are all that the tokens of that domain can reach.
  void mount(const std::string& domain, Router other) { routes_[domain] = std::move(other.routes_[""]); }
  [[nodiscard]] std::size_t hosted_domains() const { return routes_.size(); }
  // Needs only the headers, so a stranger's body is never stored.
  std::variant<const Route*, Response> admit(Request& request) const;

 private:
  std::optional<Response> check_token(const Request& request, const Route& route,
                                      const std::string& domain) const;

  Authenticate authenticate_;
  Refused refused_;
  std::map<std::string, std::vector<Route>> routes_{{"", {}}};  // by domain
};

}  // namespace allot::http
