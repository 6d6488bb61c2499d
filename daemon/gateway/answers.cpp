#include "daemon/gateway/answers.hpp"

#include <fmt/compile.h>

#include "daemon/clock/wall_clock.hpp"
#include "daemon/orders/replies.hpp"

namespace allot::gateway {
namespace {

unsigned code_of(std::string_view status) {
  if (status == "exhausted") return 429;
  if (status == "unknown_quota" || status == "unknown_reservation") return 404;
  if (status == "never_fits" || status == "unpriced" || status == "key_conflict") return 422;
  if (status == "elsewhere") return 421;
  return status == "table_full" ? 503 : http::code_for(status);
}

// Rounded up. Where room depends on other holds ending, nobody knows, and a second is as good as any.
std::uint64_t retry_seconds(const orders::Json& answer) {
  const orders::Json wait_ms = answer.value("retry_after_ms", orders::Json());
  return wait_ms.is_number_integer() ? std::max<std::uint64_t>((wait_ms.get<std::uint64_t>() + 999) / 1000, 1)
                                     : 1;
}

// The last two are those of the IETF's draft. A quota's name may be a user's text, so it names no policy.
void add_limit_headers(const orders::Tightest& level, http::Response& response) {
  const std::int64_t reset =
      std::max<std::int64_t>(level.resets_at_ms - wall_clock::now_ms() + 999, 0) / 1000;
  fmt::memory_buffer headers;
  const fmt::appender out(headers);
  fmt::format_to(out,
                 FMT_COMPILE("X-RateLimit-Limit: {}\r\nX-RateLimit-Remaining: {}\r\nX-RateLimit-Reset: {}\r\n"
                             "RateLimit: \"default\";r={}"),
                 level.limit, level.remaining, reset, level.remaining);
  if (level.resets_at_ms != 0) fmt::format_to(out, FMT_COMPILE(";t={}"), reset);
  fmt::format_to(out, FMT_COMPILE("\r\nRateLimit-Policy: \"default\";q={}\r\n"), level.limit);
  response.headers.append(headers.data(), headers.size());
}

}  // namespace

http::Response api_response(orders::Answer answer) {
  http::Response response{code_of(answer.status()), std::move(answer.grant)};
  if (!answer.fields.is_null()) response.body = orders::to_json_text(answer.fields) + '\n';
  if (answer.tightest.is_known) add_limit_headers(answer.tightest, response);
  if (response.status == 429 || response.status == 503)
    response.add_header("Retry-After", std::to_string(retry_seconds(answer.fields)));
  return response;
}

http::Response gate_response(orders::Answer answer) {
  http::Response response = api_response(std::move(answer));
  if (response.status != 200 && response.status < 500) response.status = 403;
  return response;
}

http::Response minimal_gate_response(orders::Answer answer) {
  http::Response response = gate_response(std::move(answer));
  response.body.clear();
  return response;
}

}  // namespace allot::gateway
