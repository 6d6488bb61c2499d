// A journal entry, copied out of the segment. Any client can write those bytes, so only the copy is checked
// and booked.
#pragma once

#include "daemon/engine/state/context.hpp"
#include "shm/layout/entry.hpp"
#include "shm/layout/segment.hpp"
#include "shm/ops/keys.hpp"

namespace allot::engine {

struct EntryItem {
  shm::Item item;
  std::uint64_t used;
  const shm::JournalWord* versions;  // one word for each level that has a quota, from the root

  [[nodiscard]] std::uint64_t excess() const { return used - std::min(used, item.amount); }
};

struct JournalEntry {
  shm::EntryHead head;
  std::uint32_t journal;
  std::uint64_t number;  // where the entry ends
  shm::JournalWord* words;

  // Of a reserve, a consume or a settlement; an extend has only the generation. It is read straight into the
  // events that it may become, so that booking copies nothing.
  ledger::Reserved hold;
  ledger::Ended ending;  // of a settlement: `used` is read, and booking fills in the rest
  std::uint8_t shard;
  std::uint64_t shadowed_levels;  // a byte for each item
  const shm::JournalWord* versions;

  [[nodiscard]] shm::Item item(const ledger::RecordedItem& of_hold) const { return shared(of_hold, shard); }
  [[nodiscard]] boost::container::static_vector<EntryItem, shm::kMaxItems> entry_items() const;
};

// The page that holds `position`, or null if the journal names one that does not exist.
shm::JournalWord* page_of(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position);

}  // namespace allot::engine
