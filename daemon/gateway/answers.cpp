#include "daemon/gateway/answers.hpp"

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
  constexpr std::size_t kUsualBytes = 256;
  const std::string limit = std::to_string(level.limit);
  const std::string remaining = std::to_string(level.remaining);
  const std::string reset =
      std::to_string(std::max<std::int64_t>(level.resets_at_ms - wall_clock::now_ms() + 999, 0) / 1000);
  response.headers.reserve(kUsualBytes);
  response.add_header("X-RateLimit-Limit", limit);
  response.add_header("X-RateLimit-Remaining", remaining);
  response.add_header("X-RateLimit-Reset", reset);
  response.add_header("RateLimit", R"("default";r=)", remaining,
                      level.resets_at_ms != 0 ? ";t=" + reset : "");
  response.add_header("RateLimit-Policy", R"("default";q=)", limit);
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
