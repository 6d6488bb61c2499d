// A slot is one reservation. The CAS on its state word is the decision of every operation.
//
// The journal that claimed a slot prepares it; after that anyone changes the state word, by CAS, and nobody
// changes the rest but the daemon, when it unlinks the next slot of a key chain.
//
// 1. Within a generation the state moves pending -> held -> a settlement, or pending -> voided.
// 2. Preparing stores the new generation before the body, so whoever reads the same generation before and
//    after the body has read that generation's body.
// 3. A slot is offered again only once its reserve and its settlement are both written to the ledger.
#pragma once

#include <array>
#include <cstdint>

#include "shm/layout/record.hpp"

namespace allot::shm {

inline constexpr std::uint64_t kMaxTimeMs = (std::uint64_t{1} << 44) - 1;
inline constexpr std::uint64_t kMaxTtlMs = std::uint64_t{366} * 24 * 3600 * 1000;

enum class SlotState : std::uint8_t { voided, pending, held, committed, released, expired };

constexpr bool has_ended(SlotState state) { return state >= SlotState::committed; }

// High half: generation (32), state (4), then a fence count (28), or the settlement's journal (12) and half
// of its operation number (16). Low half: the deadline and whether progress was reported, or the other half
// of that number and what was committed (48).
struct SlotWord {
  static constexpr std::uint64_t kHasProgress = std::uint64_t{1} << 63;
  Halves bits;

  ALLOT_INLINE static SlotWord of(std::uint32_t generation, SlotState state, std::uint64_t mark,
                                  std::uint64_t low) {
    return {{low, std::uint64_t{generation} << 32 | static_cast<std::uint64_t>(state) << 28 | mark}};
  }
  ALLOT_INLINE static SlotWord ended(std::uint32_t generation, SlotState settlement, std::uint32_t journal,
                                     std::uint64_t operation, std::uint64_t receipt) {
    return of(generation, settlement, journal << 16 | (operation >> 16 & 0xffff), operation << 48 | receipt);
  }

  [[nodiscard]] ALLOT_INLINE std::uint32_t generation() const {
    return static_cast<std::uint32_t>(bits.high >> 32);
  }
  [[nodiscard]] ALLOT_INLINE SlotState state() const { return static_cast<SlotState>(bits.high >> 28 & 7); }
  [[nodiscard]] ALLOT_INLINE bool is(std::uint32_t of_generation, SlotState in_state) const {
    return generation() == of_generation && state() == in_state;
  }
  [[nodiscard]] std::uint64_t deadline_ms() const { return bits.low & ~kHasProgress; }
  [[nodiscard]] bool has_progress() const { return (bits & kHasProgress) != 0; }
  // Stands for the committed amounts, so that a repeated commit can be told from a different one.
  [[nodiscard]] std::uint64_t receipt() const { return bits.low & kMaxAmount; }
  [[nodiscard]] bool ended_by(std::uint32_t journal, std::uint64_t operation) const {
    return has_ended(state()) && bits == ended(generation(), state(), journal, operation, receipt()).bits;
  }
  [[nodiscard]] SlotWord fenced(std::uint64_t deadline) const {
    return of(generation(), state(), (bits.high + 1) & 0xfff'ffff, deadline | (bits.low & kHasProgress));
  }
};

// Names one reservation for good: the time tells apart generations that wrapped or whose segment was lost.
struct HoldId {
  std::uint32_t slot;
  std::uint32_t generation;
  std::uint64_t created_ms;
  bool operator==(const HoldId&) const = default;
};

// The process that made a reservation.
struct Holder {
  std::uint32_t session;
  std::uint32_t pid;
};

struct SlotStamp {
  std::uint64_t bits;

  ALLOT_INLINE static SlotStamp of(std::uint64_t created_ms, std::size_t items) {
    return {created_ms << 8 | items};
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t created_ms() const { return bits >> 8; }
  [[nodiscard]] ALLOT_INLINE unsigned items() const { return bits & 0xff; }
};

// What is kept of an idempotency key, and of the request that carried it.
struct KeyClaim {
  std::uint64_t low;  // with `high`, 96 bits of the key's digest
  std::uint32_t high;
  std::uint32_t request;

  ALLOT_INLINE static KeyClaim of(Digest key, std::uint64_t request = 0) {
    return {key.low, static_cast<std::uint32_t>(key.high), static_cast<std::uint32_t>(request)};
  }
  ALLOT_INLINE static KeyClaim from_words(std::uint64_t first, std::uint64_t second) {
    return of({first, second}, second >> 32);
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t second_word() const { return high | std::uint64_t{request} << 32; }
  [[nodiscard]] bool same_key(const KeyClaim& other) const { return low == other.low && high == other.high; }
};

struct alignas(64) Slot {
  static constexpr unsigned kInlineItems = 4;
  static constexpr unsigned kItemsInFirstLine = 2;
  WideWord word;
  Shared<std::uint64_t> stamp;
  Shared<std::uint64_t> holder;
  std::array<SharedItem, kInlineItems> items;
  std::array<Shared<std::uint64_t>, 2> key;
  Shared<std::uint32_t> next_in_chain;  // a slot's index plus one; zero ends the chain

  [[nodiscard]] KeyClaim key_claim() const { return KeyClaim::from_words(key[0].load(), key[1].load()); }
  // Release stores: a search that reads one of them in a reused slot then sees the head that was bumped
  // first.
  ALLOT_INLINE void set_key(const KeyClaim& claim) {
    key[0].store(claim.low);
    key[1].store(claim.second_word());
  }

  // A reserve's decision.
  ALLOT_INLINE bool hold_if_pending(std::uint32_t generation) {
    return word.replace_high(SlotWord::of(generation, SlotState::pending, 0, 0).bits,
                             SlotWord::of(generation, SlotState::held, 0, 0).bits);
  }
  // Makes a pending reservation lose. Anyone may.
  void void_if_pending(std::uint32_t generation) {
    const SlotWord seen{word.load()};
    if (seen.is(generation, SlotState::pending))
      word.replace(seen.bits, SlotWord::of(generation, SlotState::voided, 0, 0).bits);
  }
};
static_assert(sizeof(Slot) == 128);

// Further items are kept apart, so that the usual reservation takes two cache lines. Each has an array of its
// own, so that a fifth costs a quarter of a line.
inline constexpr unsigned kOverflowItems = kMaxItems - Slot::kInlineItems;

}  // namespace allot::shm
