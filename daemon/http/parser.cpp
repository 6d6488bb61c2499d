#include "daemon/http/parser.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

namespace allot::http {
namespace {

constexpr std::size_t kUsualHeaders = 12;

// RFC 9112, 3.2.2: a server must take "http://host/path" as well as "/path".
std::string origin_form(std::string target) {
  if (!absl::StartsWithIgnoreCase(target, "http://") && !absl::StartsWithIgnoreCase(target, "https://"))
    return target;
  target.erase(0, target.find_first_of("/?", target.find("//") + 2));
  return target.starts_with('/') ? target : '/' + target;
}

}  // namespace

void RequestParser::on_request_impl(boost::beast::http::verb verb, Text method, Text target, int version,
                                    Error&) {
  is_head_ = verb == boost::beast::http::verb::head;
  is_http_1_1_ = version >= 11;
  request_.method = is_head_ ? "GET" : std::string(method);
  request_.target = origin_form(std::string(target));
  request_.headers.reserve(kUsualHeaders);
}

void RequestParser::on_field_impl(boost::beast::http::field, Text name, Text value, Error&) {
  // A trailer comes after the request was admitted, and must not pass for a header.
  if (!is_header_done()) absl::AsciiStrToLower(&request_.headers.emplace_back(name, value).first);
}

std::size_t RequestParser::on_body_impl(Text body, Error&) {
  request_.body.append(body.data(), body.size());
  return body.size();
}

}  // namespace allot::http
