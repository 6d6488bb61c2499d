// The words of a journal entry.
//
//   all       head
//   reserve   generation and TTL | time | [key (2)] | [session] | for each item: target, amount     | notes
//   consume   (unused)           | time |                       | for each item: target, amount     | notes
//   ending    generation         | time |                       | for each item: target, held, used | notes
//   extend    generation | if it reports progress, for each item: used
//   want      quota and why      | amount
//   open      length and budget  | the name's bytes
//   pad       (the rest of the page)
//
// There is one word of notes for each step: item by item, and within an item from the root down. The result
// in the head means nothing until the entry is published, except that a consume is decided by a CAS on it.
#pragma once

#include <cstdint>

#include "shm/layout/slot.hpp"

namespace allot::shm {

inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr unsigned kOperationWords = 3;
inline constexpr unsigned kKeyWords = 2;

enum class EntryKind : std::uint8_t { reserve = 1, settlement, extend, want, open, pad, consume };
enum class EntryResult : std::uint8_t { open, won, lost, stopped };
enum class WantKind : std::uint8_t { share, allowance, refusals };

// Kind (3), result (2), ending (3), keyed (1), items (4), words (7), page tag (11), bound (1), slot (32).
struct EntryHead {
  std::uint64_t bits;

  ALLOT_INLINE static EntryHead of(EntryKind kind, std::uint64_t words, std::uint32_t slot = 0,
                                   std::size_t items = 0) {
    return {static_cast<std::uint64_t>(kind) | items << 9 | words << 13 | std::uint64_t{slot} << 32};
  }
  [[nodiscard]] ALLOT_INLINE EntryHead with(EntryResult result) const {
    return {(bits & ~std::uint64_t{3 << 3}) | static_cast<std::uint64_t>(result) << 3};
  }
  [[nodiscard]] ALLOT_INLINE EntryHead with(SlotState settlement) const {
    return {bits | static_cast<std::uint64_t>(settlement) << 5};
  }
  [[nodiscard]] ALLOT_INLINE EntryHead with_flags(bool keyed, bool bound) const {
    return {bits | static_cast<std::uint64_t>(keyed) << 8 | static_cast<std::uint64_t>(bound) << 31};
  }
  // Pages are reused unwiped. The tag keeps a damaged `head` from passing their old entries off as new.
  [[nodiscard]] ALLOT_INLINE EntryHead with_tag(std::uint64_t tag) const { return {bits | tag << 20}; }

  [[nodiscard]] EntryKind kind() const { return static_cast<EntryKind>(bits & 7); }
  [[nodiscard]] EntryResult result() const { return static_cast<EntryResult>(bits >> 3 & 3); }
  [[nodiscard]] SlotState settlement() const { return static_cast<SlotState>(bits >> 5 & 7); }
  [[nodiscard]] bool keyed() const { return (bits >> 8 & 1) != 0; }
  [[nodiscard]] bool bound() const { return (bits >> 31 & 1) != 0; }
  [[nodiscard]] unsigned items() const { return bits >> 9 & 15; }
  [[nodiscard]] unsigned words() const { return bits >> 13 & 127; }
  [[nodiscard]] std::uint64_t tag() const { return bits >> 20 & 0x7ff; }
  [[nodiscard]] std::uint32_t slot() const { return static_cast<std::uint32_t>(bits >> 32); }
};

constexpr std::uint64_t page_tag(std::uint32_t journal, std::uint64_t page_number) {
  return (page_number + std::uint64_t{journal} * 1361) & 0x7ff;
}

// The longest that an entry can be. Its true length is known only once its steps are.
constexpr std::uint64_t most_entry_words(std::size_t items) {
  return kOperationWords + kKeyWords + 1 + items * (3 + kMaxDepth);
}

// An operation's second and third words.
struct Timing {
  std::uint64_t first;
  std::uint64_t second;

  ALLOT_INLINE static Timing of(std::uint32_t generation, std::uint64_t time_ms, std::uint64_t ttl_ms = 0) {
    return {generation | ttl_ms << 32, time_ms | (ttl_ms >> 32) << 44};
  }
  [[nodiscard]] std::uint32_t generation() const { return static_cast<std::uint32_t>(first); }
  [[nodiscard]] std::uint64_t time_ms() const { return second & kMaxTimeMs; }
  [[nodiscard]] std::uint64_t ttl_ms() const { return first >> 32 | (second >> 44) << 32; }
};

// In a reserve's target word: the levels in shadow mode that would have refused.
inline constexpr unsigned kShadowShift = 48;

// The version that a step's CAS will write, in 31 bits, over a bit that says "noted". A level's take is
// noted in the low half of its word, and its give-back in the high half.
struct RecordedVersion {
  std::uint32_t bits;

  ALLOT_INLINE static RecordedVersion of(std::uint32_t version) { return {version << 1 | 1}; }
  [[nodiscard]] bool noted() const { return (bits & 1) != 0; }
  [[nodiscard]] bool at_or_before(RecordedVersion other) const { return shm::at_or_before(bits, other.bits); }
};

}  // namespace allot::shm
