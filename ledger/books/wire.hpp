// What the encoder and the decoder agree on. A payload is a version byte and then events, and decodes alone.
#pragma once

#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>

#include "ledger/books/events.hpp"

namespace allot::ledger::wire {

// A Settled event's first byte. The flags say which fields follow; the others are as in the Context.
inline constexpr std::uint8_t kSettled = 0x80;
inline constexpr std::uint8_t kEndingMask = 0x03;
inline constexpr std::uint8_t kNewQuota = 0x04;
inline constexpr std::uint8_t kNewSlot = 0x08;
inline constexpr std::uint8_t kNewGeneration = 0x10;
inline constexpr std::uint8_t kNewTimes = 0x20;
inline constexpr std::uint8_t kPartlyUsed = 0x40;

// What the payload's earlier events lead the next one to be.
struct Context {
  std::uint32_t next_slot = 0;
  std::uint32_t generation = 0;
  std::uint64_t time_ms = 0;
  std::uint64_t ttl_ms = 0;
  std::uint32_t quota = 0;
  std::uint16_t shape = 0;
};

template <class T, class Visit>
void for_each_field(T& object, Visit visit) {
  using Members = boost::describe::describe_members<std::remove_const_t<T>, boost::describe::mod_public>;
  boost::mp11::mp_for_each<Members>([&](auto member) { visit(object.*member.pointer); });
}

template <class T>
inline constexpr std::uint8_t kTag = boost::mp11::mp_find<Event, T>::value;

}  // namespace allot::ledger::wire
