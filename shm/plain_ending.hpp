// The short way through a commit or a release. As in plain_reserve.hpp, each word is loaded and noted before
// the entry opens, the first CAS that fails hands over to the long way, and only clients may take it.
#pragma once

#include "shm/ending.hpp"
#include "shm/plain_path.hpp"

namespace allot::shm::plain {

// Gives back at `depth` and above, and publishes. Returns whether others wait there.
bool step_back_again(Journal& journal, std::uint64_t size, unsigned depth);

// Calls `run` with the type of path for the hold in the slot, or `otherwise` if it has none. The slot may be
// changing hands, so this is a guess, which `end` checks.
template <class Run, class Otherwise>
ALLOT_INLINE auto with_path_of(const Slot& slot, Run run, Otherwise otherwise) {
  const Item item = Item::of(slot.items[0].target.peek(), 0);
  if (item.shard != 0) [[unlikely]] {
    return with_path<true>(item.shape, run, otherwise);
  }
  return with_path<false>(item.shape, run, otherwise);
}

// `slot` is the hold's, and the ending has at most one amount. Any verdict but ok calls for the long way.
template <class Path>
ALLOT_INLINE Verdict end(Journal& journal, Slot& slot, const HoldId& id, const Ending& ending, Now now,
                         bool& others_wait) {
  // The high half is read again, as a reused slot has other items.
  const std::uint64_t held = slot.word.high();
  const std::uint64_t target = slot.items[0].target.load();
  const std::uint64_t amount = slot.items[0].amount.load();
  const std::uint64_t used = ending.state != State::committed ? 0
                             : ending.amounts.empty()         ? amount
                                                              : ending.amounts[0];
  if (held >> 28 != (std::uint64_t{id.generation} << 4 | static_cast<unsigned>(State::held)) ||
      slot.stamp.load() != SlotStamp::of(id.created_ms, 1).bits || slot.word.high() != held ||
      !Path::serves(target) || used > amount) [[unlikely]] {
    return Verdict::retry;
  }
  Path path(journal.segment(), Item::of(target, amount));
  const std::uint64_t size = kOperationWords + 3 + path.length();
  if (!journal.fits(size)) [[unlikely]] {
    return Verdict::retry;
  }
  JournalWord* const words = journal.next_entry();
  Journal::prefetch_after(words, size);
  JournalWord* const notes = fill_ending_item(fill_ending_timing(words, id, now), target, amount, used);
  path.all([&](auto depth) ALLOT_LAMBDA {
    notes[depth].put(path.load(depth).give_back_note());
    return true;
  });
  const EntryHead head = EntryHead::of(EntryKind::ending, size, id.slot, 1).with(ending.state);
  const Operation operation = journal.open(words, head.with(Result::won), size);
  const SlotWord ended =
      SlotWord::ended(id.generation, ending.state, journal.lane_index(), operation.number(), used);
  const Step spent = Step::giving_back(amount, used);
  // A CAS compares the high half that was loaded first, so the low half need not be kept from then.
  if (operation.revoked() || !slot.word.replace(u128{held} << 64 | slot.word.low(), ended.bits))
      [[unlikely]] {
    journal.opened(size).publish(Result::lost);
    return Verdict::retry;
  }
  unsigned reached = 0;
  std::uint16_t waiting = 0;
  const bool whole = path.template all<true>([&](auto depth) ALLOT_LAMBDA {
    reached = depth;
    const Level& level = path[depth];
    const Step step{path.item().shape.at(depth) == Kind::capacity ? spent.low : spent.low - used, spent.high};
    if (!level.add(level.record->counter.low(), step, now)) return false;
    waiting |= level.record->queue_length.peek();
    return true;
  });
  if (whole) [[likely]] {
    journal.publish_as_opened();
  } else if (step_back_again(journal, size, reached)) {
    waiting = 1;
  }
  others_wait = waiting != 0;
  return Verdict::ok;
}

}  // namespace allot::shm::plain
