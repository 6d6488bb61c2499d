#include "daemon/engine/state/journal_entry.hpp"

namespace allot::engine {

boost::container::static_vector<EntryItem, shm::kMaxItems> JournalEntry::entry_items() const {
  boost::container::static_vector<EntryItem, shm::kMaxItems> all;
  for (const shm::JournalWord* notes = versions; const ledger::RecordedItem& each : hold.items) {
    const bool has_used = head.kind() == shm::EntryKind::settlement && !ending.used.empty();
    all.push_back({item(each), has_used ? ending.used[all.size()] : 0, notes});
    notes += all.back().item.shape.steps();
  }
  return all;
}

shm::JournalWord* page_of(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position) {
  const std::uint16_t page = segment.journals[journal].page_at(position).peek();
  return page < segment.pages.size() ? segment.pages[page].data() : nullptr;
}

}  // namespace allot::engine
