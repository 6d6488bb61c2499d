// One attempt to commit, release, expire or extend: read, open, decide, give back, publish.
//
// A death before the slot's CAS leaves the hold standing. A death after it leaves a slot that names this
// operation, so the daemon books it whole and recounts what was not given back.
#pragma once

#include <array>
#include <span>

#include "shm/step.hpp"

namespace allot::shm {

// Stands for the amounts of a commit in 48 bits: the amount itself if there is only one.
ALLOT_INLINE std::uint64_t receipt_for(const Hasher& hasher, std::span<const std::uint64_t> amounts) {
  return (amounts.size() == 1 ? amounts[0] : hasher.words(amounts)) & kMaxAmount;
}

// One generation of a slot, read whole.
template <std::size_t Capacity = kMaxItems>
struct HoldView {
  SlotWord word;
  unsigned count;
  std::array<Item, Capacity> items;

  // `bad_amounts` if the hold has more items than fit.
  ALLOT_INLINE Verdict read(const Segment& segment, const HoldId& id) {
    if (id.slot >= segment.slots.size()) return Verdict::moved_on;
    const Slot& slot = segment.slots[id.slot];
    word = {slot.word.load()};
    const SlotStamp stamp{slot.stamp.load()};
    if (word.generation() != id.generation || word.state() < State::held ||
        stamp.created_ms() != id.created_ms) {
      return Verdict::moved_on;
    }
    const bool fits = stamp.items() - 1 < Capacity;
    count = Capacity == 1 || !fits ? 1 : stamp.items();
    items[0] = slot.items[0].load();
    if constexpr (Capacity > 1) {
      for (unsigned index = 1; index < count; ++index) items[index] = segment.item_of(id.slot, index).load();
    }
    if (slot.word.high() >> 32 != id.generation) return Verdict::moved_on;
    return fits ? Verdict::ok : Verdict::bad_amounts;
  }
};

struct Ending {
  State state;
  std::span<const std::uint64_t> amounts;  // of a commit; empty for the whole hold
  bool only_if_due = false;                // an expiry that must lose to an extend
};

struct Ended {
  SlotWord found;            // for `ended` and `not_due`
  std::uint64_t receipt;     // of this request, to compare with the one found
  bool others_wait = false;  // the daemon should hear that there is room
};

Verdict try_end(Journal& journal, const HoldId& id, const Ending& ending, Now now, Ended& out);

// A CAS on the deadline, so it cannot race with expiry.
Verdict try_extend(Journal& journal, const HoldId& id, std::uint64_t deadline_ms, Ended& out);

// Each of these fills a part of an ending's entry, and returns where the next part begins.
ALLOT_INLINE JournalWord* fill_ending_timing(JournalWord* words, const HoldId& id, Now now) {
  const Timing timing = Timing::of(id.generation, now.ms);
  words[1].put(timing.first);
  words[2].put(timing.second);
  return words + kOperationWords;
}

ALLOT_INLINE JournalWord* fill_ending_item(JournalWord* words, std::uint64_t target, std::uint64_t held,
                                           std::uint64_t used) {
  words[0].put(target);
  words[1].put(held);
  words[2].put(used);
  return words + 3;
}

}  // namespace allot::shm
