// One attempt at a reserve: look, prepare, take, decide, publish.
//
// A death before the entry opens leaves nothing. A death after it leaves an entry that names every counter,
// slot and chain that was touched, and the daemon takes it over.
//
// Tolerated race: an attempt may be refused over units that another has taken and is about to give back.
#pragma once

#include <span>

#include "shm/keys.hpp"
#include "shm/step.hpp"

namespace allot::shm {

struct Terms {
  std::uint64_t ttl_ms;
  const KeyClaim* key = nullptr;
  bool bound = false;
  bool called = false;
};

struct Grant {
  HoldId id;
  std::uint64_t version;
  std::uint64_t available;
};

// Only the part that the verdict calls for is filled: `grant` for ok, `search` for key_found, and `obstacle`
// for a level's refusal.
struct Attempt {
  Grant grant;
  KeySearch search;
  Obstacle obstacle;
};

// Amounts are at most kMaxAmount and the TTL at most kMaxTtlMs.
Verdict try_reserve(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                    Attempt& out);

// The rest is what try_reserve shares with the short way of plain_reserve.hpp.

// A reserve whose slot is pending and whose entry is open.
struct OpenReserve {
  Operation operation;
  HoldId id;
  Slot& slot;
  std::uint32_t key_node;
  JournalWord* items;
};

ALLOT_INLINE unsigned first_item_word(const Terms& terms) {
  return kOperationWords + (terms.key != nullptr ? kKeyWords : 0);
}

ALLOT_INLINE SlotWord reserved_word(const HoldId& id, State state, const Terms& terms) {
  return SlotWord::of(id.generation, state, 0, id.created_ms + terms.ttl_ms);
}

// The journal has a slot, a node if there is a key, and `size` words at `words`, whose items are filled in.
template <std::size_t Extent>
ALLOT_INLINE OpenReserve open_reserve(Journal& journal, std::span<const Demand, Extent> demands,
                                      const Terms& terms, Now now, JournalWord* words, std::uint64_t size,
                                      Result foreseen = Result::open) {
  const Segment& segment = journal.segment();
  const std::uint32_t index = journal.take_slot();
  Slot& slot = segment.slots[index];
  prefetch_to_write(&slot + 4);
  const HoldId id{index, static_cast<std::uint32_t>(slot.word.high() >> 32) + 1, now.ms};
  slot.word.reset(reserved_word(id, State::pending, terms).bits);
  slot.stamp.store(SlotStamp::of(now.ms, demands.size()).bits);
  slot.holder.store(journal.holder());
  slot.items[0].store(demands[0].item());
  for (unsigned at = 1; at < demands.size(); ++at) segment.item_of(index, at).store(demands[at].item());
  const Timing timing = Timing::of(id.generation, now.ms, terms.ttl_ms);
  words[1].put(timing.first);
  words[2].put(timing.second);

  std::uint32_t node = kNone;
  if (terms.key != nullptr) {
    node = journal.take_key_node();
    prefetch_to_write(&segment.key_nodes[node] + 4);
    fill_key_node(segment.key_nodes[node], *terms.key, id, now.ms + terms.ttl_ms, State::held);
    words[kOperationWords].put(node);
    words[kOperationWords + 1].put(terms.key->key.low);
    words[kOperationWords + 2].put(terms.key->key.high);
    words[kOperationWords + 3].put(terms.key->request);
  }
  const EntryHead head = EntryHead::of(EntryKind::reserve, size, index, demands.size())
                             .with_flags(terms.key != nullptr, terms.bound);
  return {journal.open(words, head.with(foreseen), size), id, slot, node, words + first_item_word(terms)};
}

// The decision. The caller has asked `revoked` after a counter's CAS, a full barrier, so a daemon that is
// retiring the segment either sees this entry or is seen.
ALLOT_INLINE bool decide_reserve(const OpenReserve& open, const Terms& terms) {
  return open.slot.word.replace_high(reserved_word(open.id, State::pending, terms).bits,
                                     reserved_word(open.id, State::held, terms).bits);
}

// Takes the levels after the first `taken`, decides and publishes. Unless `so_far` is ok, it only gives back.
Verdict finish_reserve(const Segment& segment, const OpenReserve& open, std::span<const Demand> demands,
                       const Terms& terms, Now now, Verdict so_far, unsigned taken, Grant& grant);

}  // namespace allot::shm
