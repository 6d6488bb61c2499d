// One attempt to commit, release, expire or extend: read, open, decide, give back, publish.
//
// A death before the slot's CAS leaves the hold standing. A death after it leaves a slot that names this
// operation, so the daemon books it whole and recounts what was not given back.
#pragma once

#include <array>
#include <span>

#include "shm/ops/step.hpp"

namespace allot::shm {

// One generation of a slot, read whole.
struct HoldView {
  SlotWord word;
  unsigned count;
  std::array<Item, kMaxItems> items;

  // `bad_amounts` if the slot makes no sense.
  ALLOT_INLINE ResultCode read(const Segment& segment, const HoldId& id) {
    if (id.slot / kBlockSize >= segment.slot_block_extent() && in_place(Safeguard::extent_check))
      return ResultCode::moved_on;
    const Slot& slot = segment.slots[id.slot];
    word = {slot.word.load()};
    const SlotStamp stamp{slot.stamp.load()};
    if (word.generation() != id.generation || word.state() < SlotState::held ||
        stamp.created_ms() != id.created_ms) {
      return ResultCode::moved_on;
    }
    count = std::min(stamp.items(), kMaxItems);
    bool is_sound = count != 0 && count == stamp.items();
    const std::uint32_t quotas = segment.quota_extent();
    for (unsigned index = 0; index < count; ++index) {
      items[index] = segment.item_of(id.slot, index).load();
      is_sound &= items[index].quota < quotas;
    }
    if (slot.word.high() >> 32 != id.generation) return ResultCode::moved_on;
    return is_sound ? ResultCode::ok : ResultCode::bad_amounts;
  }
};

struct Settlement {
  SlotState state;
  std::span<const std::uint64_t> amounts;  // of a commit; empty for the whole hold
  bool only_if_due = false;                // an expiry that must lose to an extend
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

// A CAS on the deadline, so it cannot race with expiry.
ResultCode try_extend(JournalWriter& writer, const HoldId& id, std::uint64_t deadline_ms, SettleResult& out);

// Raises `held_until_ms` along the item's path.
void cover_deadline(const Segment& segment, const Item& item, std::uint64_t deadline_ms);

}  // namespace allot::shm
