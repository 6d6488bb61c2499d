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

// Before the operation opens.
void fill_key_node(KeyNode& node, const KeyClaim& claim, const HoldId& id, std::uint64_t deadline_ms,
                   State ending);

// `search` came up empty, and is repeated for as long as the head moves.
Verdict link_key_node(const Segment& segment, const Operation& operation, std::uint32_t node, Digest key,
                      KeySearch& search);

}  // namespace allot::shm
