#include <allot/name.hpp>

namespace allot {
namespace {

constexpr std::string_view kHexDigits = "0123456789ABCDEF";

bool is_plain_ascii(unsigned byte) { return byte >= 0x20 && byte < 0x7f && byte != '/' && byte != '*'; }

// Whether the text begins with an escape that `append_part` could have written.
bool begins_with_escape(std::string_view text) {
  if (text.size() < 3 || text[0] != '%') return false;
  const std::size_t high = kHexDigits.find(text[1]);
  const std::size_t low = kHexDigits.find(text[2]);
  if (high == std::string_view::npos || low == std::string_view::npos) return false;
  const auto byte = static_cast<unsigned>(high << 4 | low);
  return byte == '%' || !is_plain_ascii(byte);
}

// The bytes of the first character if it may stand as it is, else zero.
std::size_t plain_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return is_plain_ascii(lead) && !begins_with_escape(text) ? 1 : 0;
  const std::size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || size > text.size()) return 0;
  std::uint32_t code = lead & (0x7fU >> size);
  for (const char each : text.substr(1, size - 1)) {
    const auto next = static_cast<unsigned char>(each);
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  // Below 0xa0 lie control characters, and below the others longer forms of shorter characters.
  const std::uint32_t least = size == 2 ? 0xa0 : size == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

void append_part(std::string& name, std::string_view part) {
  if (part.empty() || part == "%") {
    name += part.empty() ? "%" : "%25";
    return;
  }
  while (!part.empty()) {
    if (const std::size_t length = plain_length(part); length != 0) {
      name += part.substr(0, length);
      part.remove_prefix(length);
      continue;
    }
    const auto byte = static_cast<unsigned char>(part.front());
    name += {'%', kHexDigits[byte >> 4], kHexDigits[byte & 15]};
    part.remove_prefix(1);
  }
}

}  // namespace

std::string quota_name(std::span<const std::string_view> parts) {
  std::string name;
  for (const std::string_view part : parts) {
    if (!name.empty()) name += '/';
    append_part(name, part);
  }
  return name;
}

}  // namespace allot
