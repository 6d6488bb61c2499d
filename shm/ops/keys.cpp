#include "shm/ops/keys.hpp"

#include <utility>

namespace allot::shm {
namespace {

#ifdef ALLOT_SIMULATION
constexpr unsigned kLooksAtPending = 2;
#else
constexpr unsigned kLooksAtPending = 2000;
#endif
constexpr unsigned kMaxSearches = kLooksAtPending + 1000;

bool gave_units_back(SlotState state) { return state == SlotState::released || state == SlotState::expired; }

// A key that was reserved again has several reservations. The one that counts is the answer, or else the
// last.
KeyMatch truer_of(const KeyMatch& one, const KeyMatch& other) {
  const auto rank = [](const KeyMatch& match) {
    const int counts = match.state == SlotState::voided ? 0 : gave_units_back(match.state) ? 1 : 2;
    return std::pair(counts, match.id.created_ms);
  };
  return rank(other) > rank(one) ? other : one;
}

// The state is `voided` if there is no claim on the key.
ALLOT_INLINE KeyMatch find_claim(const Segment& segment, ChainHead head, const KeyClaim& key, KeyUse use) {
  KeyMatch found{};
  std::uint32_t link = head.first();
  for (std::size_t walked = 0; link - 1 < segment.slots.size() && walked < segment.slots.size(); ++walked) {
    const Slot& slot = segment.slots[link - 1];
    if (const KeyClaim claim = slot.key_claim(); claim.same_key(key)) {
      const SlotWord word{slot.word.load()};
      const HoldId id{link - 1, word.generation(), SlotStamp{slot.stamp.load()}.created_ms()};
      const std::uint64_t deadline_ms = word.state() == SlotState::held ? word.deadline_ms() : 0;
      if (word.state() != SlotState::pending || use != KeyUse::read)
        found = truer_of(found, {id, claim.request, deadline_ms, word.state()});
    }
    link = slot.next_in_chain.load();
  }
  const std::optional<KeyMatch> ended = find_ended_key(segment, key);
  return ended ? truer_of(found, *ended) : found;
}

}  // namespace

KeySearch search_key(const Segment& segment, const KeyClaim& key, KeyUse use) {
  const Shared<std::uint64_t>& chain = segment.chain_of(key);
  unsigned looks = 0;
  for (unsigned searches = 0; searches < kMaxSearches; ++searches) {
    const ChainHead head{chain.load()};
    const KeyMatch match = find_claim(segment, head, key, use);
    if (chain.load() != head.bits && in_place(Safeguard::search_recheck)) continue;
    if (match.state == SlotState::voided ||
        (use == KeyUse::reserve_again && gave_units_back(match.state) && match.request == key.request))
      return {ResultCode::ok, head};
    if (match.state != SlotState::pending) return {ResultCode::key_found, head, match};
    if (++looks < kLooksAtPending) {
      relax();
    } else {
      segment.slots[match.id.slot].void_if_pending(match.id.generation);
      looks = 0;
    }
  }
  return {ResultCode::retry};
}

ResultCode link_key(const Segment& segment, const Operation& operation, const KeyClaim& key, KeyUse use,
                    KeySearch& search) {
  const std::uint32_t slot = operation.head().slot();
  while (search.code == ResultCode::ok) {
    segment.slots[slot].next_in_chain.store(search.head.first());
    if (operation.revoked()) return ResultCode::retry;
    if (segment.chain_of(key).replace(search.head.bits, search.head.next(slot + 1).bits))
      return ResultCode::ok;
    search = search_key(segment, key, use);
  }
  return search.code;
}

}  // namespace allot::shm
