#include "billing/facts/event.hpp"

#include <fmt/format.h>

namespace allot::billing {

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
    for (const JsonMember& member : *members) {
      add(member.name);
      add(member.json);
    }
  }
  return crypto::sha256(text);
}

}  // namespace allot::billing
