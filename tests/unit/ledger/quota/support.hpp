#pragma once

#include <fmt/format.h>

#include "ledger/quota/checkpoint.hpp"
#include "ledger/quota/decoder.hpp"

namespace allot::ledger {

using Payload = std::vector<std::byte>;
using Events = std::vector<Event>;
using Lines = std::vector<std::string>;

// Shows every number and text in an event, also those that the wire format has its own way with.
template <class T, class Visit>
void for_each_leaf(T& value, const Visit& visit) {
  const auto all = [&](auto&... parts) { (for_each_leaf(parts, visit), ...); };
  if constexpr (std::is_same_v<T, Consumed>) {
    all(value.time_ms, value.item);
  } else if constexpr (std::is_same_v<T, Reserved>) {
    all(value.id, value.ttl_ms, value.items, value.key, value.bound_session);
  } else if constexpr (std::is_same_v<T, Ended>) {
    all(value.slot, value.settlement, value.time_ms, value.used);
  } else if constexpr (std::is_same_v<T, RecordedKey>) {
    all(value.low, value.high, value.request);
  } else if constexpr (boost::describe::has_describe_members<T>::value) {
    wire::for_each_field(value, all);
  } else {
    visit(value);
    if constexpr (requires { *value; }) {
      if (value) all(*value);
    } else if constexpr (std::is_class_v<T> && !std::is_same_v<T, std::string>) {
      for (auto& each : value) all(each);
    }
  }
}

inline std::string line_of(Event event) {
  std::string line = fmt::format("{}:", event.index());
  const auto add = [&]<class T>(const T& leaf) {
    if constexpr (std::is_enum_v<T>) line += fmt::format(" {}", static_cast<std::uint64_t>(leaf));
    if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) line += fmt::format(" {}", leaf);
    if constexpr (std::is_class_v<T>) line += ";";
  };
  std::visit([&](auto& alternative) { for_each_leaf(alternative, add); }, event);
  return line;
}

inline Lines lines_of(const Events& events) {
  Lines lines;
  std::ranges::transform(events, std::back_inserter(lines), line_of);
  return lines;
}

inline Payload encoded(const Events& events) {
  Encoder encoder;
  for (const Event& event : events) encoder.add(event);
  return {encoder.payload().begin(), encoder.payload().end()};
}

inline Events decoded(const Payload& payload) {
  Events events;
  decode(payload, [&](const Event& event) { events.push_back(event); });
  return events;
}

inline Events snapshot_of(const LedgerState& ledger_state) {
  Events events;
  Snapshot(ledger_state).write(SIZE_MAX, [&](const Event& event) { events.push_back(event); });
  return events;
}

}  // namespace allot::ledger
