#include "daemon/gateway/answers.hpp"

namespace allot::gateway {
namespace {

unsigned code_of(const std::string& status) {
  if (status == "exhausted") return 429;
  if (status == "unknown_quota" || status == "unknown_reservation") return 404;
  if (status == "never_fits" || status == "unpriced" || status == "key_conflict") return 422;
  if (status == "elsewhere") return 421;
  return status == "table_full" ? 503 : http::code_for(status);
}

// Rounded up. Where room depends on other holds ending, nobody knows, and a second is as good as any.
std::uint64_t retry_seconds(const server::Json& answer) {
  const server::Json wait_ms = answer.value("retry_after_ms", server::Json());
  return wait_ms.is_number_unsigned()
             ? std::max<std::uint64_t>((wait_ms.get<std::uint64_t>() + 999) / 1000, 1)
             : 1;
}

}  // namespace

http::Response api_response(const server::Json& answer) {
  http::Response response{code_of(answer["status"]),
                          answer.dump(-1, ' ', false, server::Json::error_handler_t::replace) + '\n'};
  if (response.status == 429 || response.status == 503)
    response.headers.emplace_back("Retry-After", std::to_string(retry_seconds(answer)));
  return response;
}

http::Response gate_response(const server::Json& answer) {
  http::Response response = api_response(answer);
  if (response.status != 200 && response.status < 500) response.status = 403;
  return response;
}

}  // namespace allot::gateway
