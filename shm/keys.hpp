// Idempotency keys: chains of nodes under versioned heads.
//
// A lane fills a node and links it with a CAS on the head. After that only the daemon writes the node, and
// only the daemon unlinks it.
//
// 1. A node is linked only with a CAS on the very head that a search for its key came up empty under, so a
//    chain has at most one node of a key whose reserve has not lost.
// 2. The daemon bumps a head's version after it unlinks a node and before that node is used again, so a
//    search that ends on the head that it began with saw no reused node.
// 3. The daemon writes the ending into a node before the node's slot is used again.
#pragma once

#include "shm/journal.hpp"
#include "shm/verdict.hpp"

namespace allot::shm {

struct KeyClaim {
  Digest key;
  std::uint64_t request;
};

struct KeyMatch {
  HoldId id;
  std::uint64_t request;
  std::uint64_t deadline_ms;
  State state;  // held, or an ending
};

struct KeySearch {
  Verdict verdict;  // ok if the key is free, key_found, or retry if the chain would not keep still
  ChainHead head;
  KeyMatch match;
};

// A reserve that has claimed the key and not yet decided is given a moment, and then made to lose if
// `overrule` is set; otherwise the key is reported free.
KeySearch search_key(const Segment& segment, Digest key, bool overrule);

// The search for a key that is new, as most are. False for anything else, and for a long chain.
ALLOT_INLINE bool is_plainly_new(const Segment& segment, Digest key, ChainHead& head) {
  constexpr unsigned kMostNodes = 8;
  const Shared<std::uint64_t>& chain = segment.chain_of(key);
  head = {chain.load()};
  // The CAS that links the node fails if the head has moved, so the head is not read again here.
  std::uint32_t link = head.first();
  for (unsigned walked = 0; link != 0; ++walked) {
    if (link > segment.key_nodes.size() || walked == kMostNodes ||
        segment.key_nodes[link - 1].key.low.load() == key.low)
      return false;
    link = segment.key_nodes[link - 1].next.load();
  }
  return true;
}

// Before the operation opens. Release stores: a search that reads one of them in a reused node then sees the
// head that was bumped first.
ALLOT_INLINE void fill_key_node(KeyNode& node, const KeyClaim& claim, const HoldId& id,
                                std::uint64_t deadline_ms, State ending) {
  node.key.store(claim.key);
  node.request.store(claim.request);
  node.created_ms.store(id.created_ms);
  node.deadline_ms.store(deadline_ms);
  node.ending.store(ending);
  node.slot.store(id.slot);
  node.generation.store(id.generation);
}

// `search` came up empty, and is repeated for as long as the head moves.
Verdict link_key_node(const Segment& segment, const Operation& operation, std::uint32_t node, Digest key,
                      KeySearch& search);

}  // namespace allot::shm
