#include "daemon/http/message.hpp"

#include "base/text/json_text.hpp"
#include "base/text/printable.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace allot::http {

std::string_view Request::header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &Pairs::value_type::first);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string Request::media_type() const {
  const std::string_view type = header("content-type");
  return absl::AsciiStrToLower(std::string(type.substr(0, type.find_first_of("; \t"))));
}

Response failure(unsigned code, std::string_view status, std::string_view message) {
  Response response{code, fmt::format("{{\"status\":\"{}\",\"message\":{}}}\n", status,
                                      json_string(text::printable(message)))};
  if (code == 429 || code == 503) response.add_header("Retry-After", "1");
  return response;
}

unsigned code_for(std::string_view status) {
  if (status == "ok") return 200;
  if (status == "invalid") return 400;
  if (status == "forbidden") return 403;
  if (status == "busy") return 429;
  if (status == "corrupt") return 500;
  return status == "unavailable" ? 503 : 409;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool escape = text[at] == '%' && digits.size() == 2 &&
                        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    decoded += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return decoded;
}

}  // namespace allot::http
