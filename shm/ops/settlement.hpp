// One attempt to commit, release, expire, extend or report progress: read, open, decide, give back, publish.
//
// A death before the slot's CAS leaves the hold standing. A death after it leaves a slot that names this
// operation, so the daemon books it whole and recounts what was not given back.
#pragma once

#include <array>
#include <span>

#include "shm/layout/price.hpp"
#include "shm/ops/step.hpp"

namespace allot::shm {

// The start of one generation of a slot. Its items are read after this, and count only if `finish` agrees.
struct HoldHead {
  SlotWord word;
  unsigned count;

  // `bad_amounts` if the slot makes no sense.
  ALLOT_INLINE ResultCode read(const Segment& segment, const HoldId& id) {
    if (id.slot / kBlockSize >= segment.slot_block_extent() && in_place(Safeguard::extent_check))
        [[unlikely]] {
      return ResultCode::moved_on;
    }
    const Slot& slot = segment.slots[id.slot];
    word = {slot.word.load()};
    const SlotStamp stamp{slot.stamp.load()};
    if (word.generation() != id.generation || word.state() < SlotState::held ||
        stamp.created_ms() != id.created_ms) [[unlikely]] {
      return ResultCode::moved_on;
    }
    count = stamp.items();
    return count - 1 < kMaxItems ? ResultCode::ok : finish(segment, id, false);
  }
  ALLOT_INLINE static ResultCode finish(const Segment& segment, const HoldId& id, bool is_sound) {
    if (segment.slots[id.slot].word.high() >> 32 != id.generation) [[unlikely]] {
      return ResultCode::moved_on;
    }
    return is_sound ? ResultCode::ok : ResultCode::bad_amounts;
  }
};

// One generation of a slot, read whole.
struct HoldView : HoldHead {
  std::array<Item, kMaxItems> items;

  ALLOT_INLINE ResultCode read(const Segment& segment, const HoldId& id) {
    if (const ResultCode code = HoldHead::read(segment, id); code != ResultCode::ok) return code;
    std::uint32_t highest = 0;
    Item* next = items.data();
    segment.for_each_item(id.slot, count, [&](const SharedItem& item) ALLOT_LAMBDA {
      *next = item.load();
      highest = std::max(highest, next++->quota);
    });
    return finish(segment, id, highest < segment.quota_extent());
  }

  [[nodiscard]] ALLOT_INLINE bool is_priced() const { return items[count - 1].shape.bits == 0; }
};

struct Settlement {
  SlotState state;
  std::span<const std::uint64_t> amounts;    // what is spent; empty for all of a commit's hold
  bool only_if_due = false;                  // an expiry that must lose to an extend
  const SlotWord* progress_as_of = nullptr;  // an expiry loses to any progress that this word does not show
  bool is_plain = false;  // the amounts are a caller's, and so would not do for a priced hold
};

struct SettleResult {
  SlotWord found;            // for `ended` and `not_due`
  std::uint64_t receipt;     // of this request, to compare with the one found
  bool others_wait = false;  // the daemon should hear that there is room
};

// With a coarse time, whose `us` is zero, a commit above its hold answers `retry`: a bucket needs the true
// time.
ResultCode try_end(JournalWriter& writer, const HoldId& id, const Settlement& settlement, Now now,
                   SettleResult& out);

// `ended`, with the word in `out`, if the hold no longer stands.
ResultCode read_held(const Segment& segment, const HoldId& id, HoldView& hold, SettleResult& out);

// A CAS on the deadline, so it cannot race with expiry.
ResultCode try_extend(JournalWriter& writer, const HoldId& id, std::uint64_t deadline_ms, SettleResult& out);

// Says what is used so far, with one amount for each item. Its CAS keeps an expiry from passing it over.
ResultCode try_progress(JournalWriter& writer, const HoldId& id, std::span<const std::uint64_t> amounts,
                        Now now, SettleResult& out);

// Raises `held_until_ms` along the item's path.
void cover_deadline(const Segment& segment, const Item& item, std::uint64_t deadline_ms);

}  // namespace allot::shm
