// Idempotency keys. While its reservation stands, a key lies in that slot, which is linked in a chain under a
// versioned head. When the daemon books the settlement, it moves the key to the archive (key_archive.hpp).
//
// A journal links its slot with a CAS on the head. Only the daemon unlinks one.
//
// 1. A slot is linked only with a CAS on the very head under which a search found no claim in the way, so a
//    key has at most one reservation that is pending, held or committed.
// 2. The daemon archives a key before it unlinks the slot, and bumps the head's version after that and before
//    the slot is used again. So a search that ends on the head that it began with has missed no key, and has
//    seen no reused slot.
#pragma once

#include "shm/layout/verdict.hpp"
#include "shm/ops/journal_writer.hpp"

namespace allot::shm {

// A version (32) over the first slot's index plus one (32).
struct ChainHead {
  std::uint64_t bits;

  [[nodiscard]] std::uint32_t first() const { return static_cast<std::uint32_t>(bits); }
  [[nodiscard]] ChainHead next(std::uint32_t first) const { return {((bits >> 32) + 1) << 32 | first}; }
};

struct KeySearch {
  ResultCode code;  // ok if the key is free, key_found, or retry if the chain would not keep still
  ChainHead head;
  KeyMatch match;
};

// What a search is for. Both kinds of reserve give one that has claimed the key and not yet decided a moment,
// and then make it lose; a reader passes over it.
enum class KeyUse : std::uint8_t {
  read,
  reserve,
  reserve_again,  // the same request's released or expired reservation is not in the way
};

// `chunk` is the key's in the archive's index.
ALLOT_INLINE void prefetch_key(const Segment& segment, const KeyChunk& chunk, const KeyClaim& key) {
  prefetch_to_write(&segment.chain_of(key));
  // A search for a new key passes eight entries on average, and thirty in a chunk that is about to be split.
  for (const unsigned step : {0, 8, 16}) prefetch_once(&chunk.index[(key.high + step) % kIndexEntries]);
}

KeySearch search_key(const Segment& segment, const KeyClaim& key, KeyUse use);

// `search` found the key free, and is repeated for as long as the head moves.
ResultCode link_key(const Segment& segment, const Operation& operation, const KeyClaim& key, KeyUse use,
                    KeySearch& search);

}  // namespace allot::shm
