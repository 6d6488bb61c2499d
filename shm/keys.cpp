#include "shm/keys.hpp"

namespace allot::shm {
namespace {

#ifdef ALLOT_SIMULATION
constexpr unsigned kLooksAtPending = 2;
#else
constexpr unsigned kLooksAtPending = 2000;
#endif
constexpr unsigned kMaxSearches = kLooksAtPending + 1000;

KeyMatch read_match(const Segment& segment, const KeyNode& node) {
  KeyMatch match{.id = {node.slot.load(), node.generation.load(), node.created_ms.load()},
                 .request = node.request.load()};
  // The slot first: if it has moved on, its generation's release has published the ending below.
  const SlotWord word{segment.slots[match.id.slot % segment.slots.size()].word.load()};
  const State ending = node.ending.load();
  match.deadline_ms = node.deadline_ms.load();
  if (ending != State::held) {
    match.state = ending;
  } else if (word.generation() == match.id.generation) {
    match.state = word.state();
    if (match.state == State::held) match.deadline_ms = word.deadline_ms();
  }
  return match;
}

// The state is `voided` if the chain has no standing claim on the key.
KeyMatch walk_chain(const Segment& segment, ChainHead head, Digest key) {
  std::uint32_t link = head.first();
  for (std::size_t walked = 0; link - 1 < segment.key_nodes.size() && walked < segment.key_nodes.size();
       ++walked) {
    const KeyNode& node = segment.key_nodes[link - 1];
    if (node.key.load() == key) {
      if (const KeyMatch match = read_match(segment, node); match.state != State::voided) return match;
    }
    link = node.next.load();
  }
  return {};
}

}  // namespace

KeySearch search_key(const Segment& segment, Digest key, bool overrule) {
  const Shared<std::uint64_t>& chain = segment.chain_of(key);
  unsigned looks = 0;
  for (unsigned searches = 0; searches < kMaxSearches; ++searches) {
    const ChainHead head{chain.load()};
    const KeyMatch match = walk_chain(segment, head, key);
    if (chain.load() != head.bits && in_place(Safeguard::search_recheck)) continue;
    if (match.state == State::voided) return {Verdict::ok, head};
    if (match.state != State::pending) return {Verdict::key_found, head, match};
    if (++looks < kLooksAtPending) {
      relax();
    } else if (overrule) {
      segment.slots[match.id.slot % segment.slots.size()].void_if_pending(match.id.generation);
      looks = 0;
    } else {
      return {Verdict::ok, head};
    }
  }
  return {Verdict::retry};
}

Verdict link_key_node(const Segment& segment, const Operation& operation, std::uint32_t node, Digest key,
                      KeySearch& search) {
  while (search.verdict == Verdict::ok) {
    segment.key_nodes[node].next.store(search.head.first());
    if (operation.revoked()) return Verdict::retry;
    if (segment.chain_of(key).replace(search.head.bits, search.head.next(node + 1).bits)) return Verdict::ok;
    search = search_key(segment, key, true);
  }
  return search.verdict;
}

}  // namespace allot::shm
