// The keys whose reservations have ended. Only the daemon writes them.
//
// Keys are numbered as they end, and lie in a ring in that order, so forgetting the oldest is moving one
// number. An index finds a key's number from 32 bits of its digest: a directory maps the top bits to a chunk,
// which is searched by linear probing. The ring and the index are both made of chunks, so they grow a chunk
// at a time and no key is ever copied.
//
// 1. A key is whole before the release store of the index entry that names it.
// 2. Each chunk in the directory has every remembered key of the range that it serves. A full one is replaced
//    by one or two that were filled first, so a death half way leaves a directory that is right.
// 3. `key_chunks_freed` rises before a chunk is used again, so a lookup that ends on the count that it began
//    with read no reused chunk.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "shm/layout/slot.hpp"

namespace allot::shm {

struct Segment;

#ifdef ALLOT_SIMULATION
inline constexpr std::uint32_t kIndexEntries = 8;  // so that a few keys fill a chunk
inline constexpr unsigned kDirectoryBits = 4;
#else
inline constexpr std::uint32_t kIndexEntries = 16'384;
inline constexpr unsigned kDirectoryBits = 15;
#endif
inline constexpr std::uint32_t kMaxKeyChunks = 0xffff;

struct KeyMatch {
  HoldId id;
  std::uint32_t request;
  std::uint64_t deadline_ms;  // zero once it has ended
  SlotState state;
};

// 28 bytes: the digest's low word, the request, and the id, whose time leaves room for the settlement.
struct EndedKey {
  std::array<Shared<std::uint32_t>, 7> words;

  [[nodiscard]] std::uint64_t digest_low() const {
    return words[0].load() | std::uint64_t{words[1].load()} << 32;
  }
  [[nodiscard]] KeyMatch load() const;
  void store(const KeyClaim& claim, const HoldId& id, SlotState settlement);
};

// The digest's high part over the low half of the key's number, plus one bit so that it is never zero.
struct IndexEntry {
  std::uint64_t bits;

  static IndexEntry of(std::uint32_t hash, std::uint64_t number) {
    return {std::uint64_t{hash} << 32 | static_cast<std::uint32_t>(number << 1 | 1)};
  }
  [[nodiscard]] std::uint32_t hash() const { return static_cast<std::uint32_t>(bits >> 32); }
  // How many keys after the oldest it ended. Negative once it is forgotten.
  [[nodiscard]] std::int32_t after(std::uint64_t oldest) const {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(bits - (oldest << 1))) >> 1;
  }
};

inline constexpr std::uint32_t kKeysPerChunk = kIndexEntries * sizeof(std::uint64_t) / sizeof(EndedKey);

union KeyChunk {
  std::array<Shared<std::uint64_t>, kIndexEntries> index;
  std::array<EndedKey, kKeysPerChunk> keys;
};

struct RingChunk {
  Shared<std::uint32_t> chunk;
  Shared<std::uint64_t> last_ended_ms;  // for the next daemon
};

ALLOT_INLINE std::uint32_t directory_place(std::uint32_t hash) { return hash >> (32 - kDirectoryBits); }

std::optional<KeyMatch> find_ended_key(const Segment& segment, const KeyClaim& key);

}  // namespace allot::shm
