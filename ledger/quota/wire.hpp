// What the encoder and the decoder agree on. A payload is a version byte and then events, and decodes alone.
#pragma once

#include <array>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>

#include "ledger/quota/events.hpp"

namespace allot::ledger::wire {

// The three events that fill a busy ledger have their kind in the top two bits of their first byte. The flags
// below it say which fields follow; the others are as in the Context.
inline constexpr std::uint8_t kKindMask = 0xc0;
inline constexpr std::uint8_t kConsumed = 0x40;
inline constexpr std::uint8_t kReserved = 0x80;
inline constexpr std::uint8_t kEnded = 0xc0;

inline constexpr std::uint8_t kNewTime = 0x20;
inline constexpr std::uint8_t kNewShapes = 0x10;  // of an Ended: a new count of amounts
// Of a Reserved.
inline constexpr std::uint8_t kNewSlot = 0x01;
inline constexpr std::uint8_t kNewGeneration = 0x02;
inline constexpr std::uint8_t kNewTerms = 0x04;
inline constexpr std::uint8_t kKeyed = 0x08;
// Of an Ended.
inline constexpr std::uint8_t kSettlementMask = 0x03;  // zero is an expiry that has amounts

// What the payload's earlier events lead the next one to be.
struct CodecContext {
  // `quota` is how far the item's quota lay from that of the item before it: a tenant's names are usually
  // opened together, so that distance repeats. The first item's is not kept.
  std::array<RecordedItem, kMaxItems> items{};
  RecordedItem consumed{};
  std::uint64_t time_ms = 0;
  std::uint64_t ttl_ms = 0;
  std::uint32_t bound_session = 0;
  std::uint32_t next_slot = 0;
  std::uint32_t generation = 0;
  std::uint32_t ended_slot = 0;
  std::uint32_t item_count = 0;
  std::uint32_t used_count = 0;
};

template <class T, class Visit>
void for_each_field(T& object, Visit visit) {
  using Members = boost::describe::describe_members<std::remove_const_t<T>, boost::describe::mod_public>;
  boost::mp11::mp_for_each<Members>([&](auto member) { visit(object.*member.pointer); });
}

template <class T>
inline constexpr std::uint8_t kTag = boost::mp11::mp_find<Event, T>::value;
static_assert(std::variant_size_v<Event> <= kConsumed);

}  // namespace allot::ledger::wire
