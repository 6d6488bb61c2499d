#include "daemon/http/router.hpp"

#include "base/text/printable.hpp"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

namespace allot::http {
namespace {

using Parts = std::vector<std::string>;

std::optional<Parts> captures_of(std::string_view pattern, std::string_view path) {
  Parts captures;
  for (;;) {
    // Most routes differ from the path in its first few bytes.
    const auto is_same = [](char wanted, char given) { return wanted == given && wanted != '{'; };
    const auto same = std::ranges::mismatch(pattern, path, is_same).in1 - pattern.begin();
    pattern.remove_prefix(same);
    path.remove_prefix(same);
    if (!pattern.starts_with('{')) break;
    const std::string_view part = pattern[1] == '*' ? path : path.substr(0, path.find('/'));
    captures.push_back(percent_decoded(part));
    path.remove_prefix(part.size());
    pattern.remove_prefix(pattern.find('}') + 1);
  }
  return pattern == path ? std::optional(std::move(captures)) : std::nullopt;
}

Pairs parse_query(std::string query) {
  std::ranges::replace(query, '+', ' ');
  Pairs pairs;
  for (const absl::string_view item : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(item, absl::MaxSplits('=', 1));
    pairs.emplace_back(percent_decoded(pair.first), percent_decoded(pair.second));
  }
  return pairs;
}

// A misspelt parameter would otherwise give a plausible answer to another question.
std::optional<Response> check_parameters(const Request& request, const Route& route) {
  for (const auto& [name, value] : request.query) {
    if (!route.parameters || std::ranges::count(*route.parameters, name) != 0) continue;
    const std::string known = fmt::format("{}", fmt::join(*route.parameters, ", "));
    return failure(400, "invalid",
                   fmt::format("unknown parameter {}; this takes {}", text::quote(name),
                               known.empty() ? "none" : known));
  }
  return std::nullopt;
}

// A browser can give the token as a password. It would then add it to any domain's requests, so that works
// only for reading.
std::string token_in(const Request& request) {
  const std::string_view field = request.header("authorization");
  const std::string scheme(field.substr(0, field.find(' ')));
  std::string credential(text::trim(field.substr(scheme.size())));
  if (absl::EqualsIgnoreCase(scheme, "Bearer")) return credential;
  std::string pair;
  if (request.method != "GET" || !absl::EqualsIgnoreCase(scheme, "Basic") ||
      !absl::Base64Unescape(credential, &pair))
    return {};
  return pair.substr(pair.find(':') + 1);
}

}  // namespace

std::optional<Response> Router::check_token(const Request& request, const Route& route,
                                            const std::string& domain) const {
  if (route.scope.empty()) return std::nullopt;
  if (!request.principal) {
    Response response = failure(401, "forbidden", "send a known token, as Authorization: Bearer TOKEN");
    response.add_header("WWW-Authenticate", R"(Bearer realm="allot")");
    if (request.method == "GET") response.add_header("WWW-Authenticate", R"(Basic realm="allot")");
    return response;
  }
  const bool is_its_domain = request.principal->domain == domain;
  if (is_its_domain && request.principal->has_scope(route.scope)) return std::nullopt;
  refused_(request);
  return failure(403, "forbidden",
                 is_its_domain ? fmt::format("this needs the scope \"{}\"", route.scope)
                               : "this token is a domain's, and this concerns the whole host");
}

std::variant<const Route*, Response> Router::admit(Request& request) const {
  const std::size_t mark = request.target.find('?');
  const std::string_view path = std::string_view(request.target).substr(0, mark);
  request.principal = authenticate_(token_in(request));
  std::string allowed;
  for (const std::string& domain : {request.principal ? request.principal->domain : "", std::string()}) {
    allowed.clear();
    for (const Route& route : routes_.at(domain)) {
      auto captures = captures_of(route.path, path);
      if (!captures) continue;
      if (route.method != request.method) {
        allowed += (allowed.empty() ? "" : ", ") + (route.method == "GET" ? "GET, HEAD" : route.method);
        continue;
      }
      if (!text::is_utf8(percent_decoded(request.target)))
        return failure(400, "invalid", "the address is not UTF-8");
      if (auto refusal = check_token(request, route, domain)) return std::move(*refusal);
      request.captures = std::move(*captures);
      if (mark != std::string::npos) request.query = parse_query(request.target.substr(mark + 1));
      if (auto refusal = check_parameters(request, route)) return std::move(*refusal);
      return &route;
    }
  }
  if (allowed.empty()) return failure(404, "invalid", "there is nothing at this path");
  Response response = failure(405, "invalid", "this path takes " + allowed);
  response.add_header("Allow", allowed);
  return response;
}

}  // namespace allot::http
