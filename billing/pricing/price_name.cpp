#include "billing/pricing/price_name.hpp"

#include <absl/strings/str_split.h>

#include <span>

#include "base/text/printable.hpp"

namespace allot::billing {
namespace {

// Undoes `quota_name`, which escapes nothing that could have stood as it is.
std::string unescaped(std::string_view part) {
  const auto is_digit = [](char each) {
    return std::string_view("0123456789ABCDEF").find(each) != std::string_view::npos;
  };
  std::string text;
  for (std::size_t at = 0; at < part.size(); ++at) {
    int byte = 'a';
    if (part[at] == '%' && at + 2 < part.size() && is_digit(part[at + 1]) && is_digit(part[at + 2]))
      byte = std::stoi(std::string(part.substr(at + 1, 2)), nullptr, 16);
    const bool is_escape = byte < 0x20 || byte >= 0x7f || byte == '/' || byte == '*' || byte == '%';
    text += is_escape ? static_cast<char>(byte) : part[at];
    at += is_escape ? 2 : 0;
  }
  return text;
}

}  // namespace

std::optional<PriceName> PriceName::parse(std::string_view name) {
  if (!name.starts_with('/') || !text::is_utf8(name) || text::has_control_character(name))
    return std::nullopt;
  PriceName parsed;
  if (const std::size_t at = name.find("//"); at != std::string_view::npos) {
    parsed.budget = name.substr(at + 2);
    name = name.substr(0, at);
  }
  if (name.empty()) return std::nullopt;
  const std::vector<std::string> parts = absl::StrSplit(std::string(name.substr(1)), '/');
  parsed.meter = unescaped(parts.front());
  for (const std::string& part : std::span(parts).subspan(1)) {
    const std::string pair = unescaped(part);
    const std::size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos || !text::is_utf8(pair)) return std::nullopt;
    parsed.dimensions.emplace(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return parsed;
}

std::string tier_key(const Price& price) { return price.meter + '\n' + dimensions_json(price.where); }

}  // namespace allot::billing
