#include "base/text/printable.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdint>

namespace allot::text {
namespace {

struct Character {
  std::uint32_t code;
  std::size_t size;
  bool valid;
};

Character first_character(std::string_view text) {
  constexpr std::array<std::uint32_t, 5> kSmallestOfSize{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1, true};
  const Character stray{lead, 1, false};
  const std::size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || size > text.size()) return stray;
  std::uint32_t code = lead & (0x7fU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0U) != 0x80) return stray;
    code = code << 6 | (next & 0x3fU);
  }
  if (code < kSmallestOfSize[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return stray;
  return {code, size, true};
}

bool any_character(std::string_view text, auto matches) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (matches(character)) return true;
    text.remove_prefix(character.size);
  }
  return false;
}

bool is_control(std::uint32_t code) { return code < 0x20 || (code >= 0x7f && code <= 0x9f); }

bool disturbs_line(std::uint32_t code) {
  return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool is_utf8(std::string_view text) {
  return !any_character(text, [](const Character& c) { return !c.valid; });
}

bool has_control_character(std::string_view text) {
  return any_character(text, [](const Character& c) { return c.valid && is_control(c.code); });
}

std::string printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const Character c = first_character(text);
    if (!c.valid || (c.size == 1 && is_control(c.code))) {
      out += fmt::format("\\x{:02x}", c.code);
    } else if (is_control(c.code) || disturbs_line(c.code)) {
      out += fmt::format("\\u{:04x}", c.code);
    } else {
      out += text.substr(0, c.size);
    }
    text.remove_prefix(c.size);
  }
  return out;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kShownBytes = 256;
  std::size_t shown = 0;
  while (shown < text.size() && shown < kShownBytes) shown += first_character(text.substr(shown)).size;
  return fmt::format("\"{}{}\"", printable(text.substr(0, shown)), shown < text.size() ? "..." : "");
}

std::string_view trim(std::string_view text) {
  constexpr std::array<std::string_view, 6> kSpaces{" ", "\t", "\r", "\n", "\u00a0", "\u202f"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace allot::text
