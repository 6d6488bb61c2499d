#include "ledger/billing/event.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace allot::billing {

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

std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

std::string json_object(std::vector<Member>& members) {
  if (members.empty()) return {};
  std::ranges::sort(members, {}, &Member::name);
  std::string out;
  for (const Member& member : members) {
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

crypto::Digest digest_of(const Event& event) {
  thread_local std::string text;
  text.clear();
  const auto add = [](std::string_view part) {
    text += fmt::format_int(part.size()).c_str();
    text += ':';
    text += part;
  };
  for (const auto* part : {&event.tenant, &event.source, &event.id, &event.meter, &event.quantity,
                           &event.corrects, &event.reason}) {
    add(*part);
  }
  add(fmt::format_int(absl::ToUnixNanos(event.time)).c_str());
  for (const auto* members : {&event.dimensions, &event.details}) {
    add(fmt::format_int(members->size()).c_str());
    for (const Member& member : *members) {
      add(member.name);
      add(member.json);
    }
  }
  return crypto::sha256(text);
}

}  // namespace allot::billing
