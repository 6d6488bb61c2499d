#include "base/text/json_text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot {
namespace {

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

}  // namespace

std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

std::string json_object(std::vector<JsonMember>& members) {
  if (members.empty()) return {};
  std::ranges::sort(members, {}, &JsonMember::name);
  std::string out;
  for (const JsonMember& member : members) {
    out += out.empty() ? '{' : ',';
    append_json_string(out, member.name);
    out += ':';
    out += member.json;
  }
  return out += '}';
}

std::string as_label(std::string_view json) {
  if (json == "null" || json.starts_with('{') || json.starts_with('[')) return {};
  return json.starts_with('"') ? std::string(json) : json_string(json);
}

}  // namespace allot
