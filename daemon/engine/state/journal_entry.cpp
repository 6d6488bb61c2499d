#include "daemon/engine/state/journal_entry.hpp"

namespace allot::engine {
namespace {

template <bool IsSettlement>
ALLOT_INLINE bool read_items(const shm::Segment& segment, shm::EntryHead head, JournalEntry& out) {
  constexpr unsigned kItemWords = IsSettlement ? 3 : 2;
  const shm::JournalWord* word = out.words + shm::kOperationWords;
  const shm::JournalWord* const end = out.words + head.words();
  const unsigned count = head.items();
  const shm::JournalWord* versions =
      word + (head.keyed() ? shm::kKeyWords : 0) + (head.bound() ? 1 : 0) + count * kItemWords;
  if (count - 1 >= shm::kMaxItems || versions > end) return false;
  out.timing = {out.words[1].peek(), out.words[2].peek()};
  if (head.keyed()) {
    out.key = shm::KeyClaim::from_words(word[0].peek(), word[1].peek());
    word += shm::kKeyWords;
  }
  out.bound_session = head.bound() ? static_cast<std::uint32_t>(word++->peek()) : 0;
  out.item_count = count;
  const std::size_t quotas = segment.records.size();
  for (EntryItem& entry_item : std::span(out.item_storage).first(count)) {
    const std::uint64_t target = word[0].peek();
    const shm::Item item = shm::Item::of(target, word[1].peek());
    const std::uint64_t used = IsSettlement ? word[2].peek() : 0;
    if (item.quota >= quotas || (item.amount | used) > shm::kMaxAmount) return false;
    entry_item = {item, used, static_cast<std::uint8_t>(target >> shm::kShadowShift), versions};
    word += kItemWords;
    versions += item.shape.steps();
  }
  return versions == end && out.timing.ttl_ms() <= shm::kMaxTtlMs;
}

}  // namespace

shm::JournalWord* page_of(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position) {
  const std::uint16_t page = segment.journals[journal].page_at(position).peek();
  return page < segment.pages.size() ? segment.pages[page].data() : nullptr;
}

bool read_operation(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position,
                    shm::JournalWord* page, JournalEntry& out) {
  out.words = page + position % shm::kPageWords;
  const shm::EntryHead head{out.words[0].peek()};
  out.head = head;
  out.journal = journal;
  out.item_count = 0;
  if (head.tag() != shm::page_tag(journal, position / shm::kPageWords) || head.slot() >= segment.slots.size())
    return false;
  if (head.kind() == shm::EntryKind::pad) {
    out.number = shm::page_end(position);
    return true;
  }
  out.number = position + head.words();
  if (head.words() < 2 || out.number >= shm::page_end(position)) return false;
  if (head.kind() == shm::EntryKind::reserve) return read_items<false>(segment, head, out);
  if (head.keyed() || head.bound()) return false;
  switch (head.kind()) {
    case shm::EntryKind::consume:
      return read_items<false>(segment, head, out);
    case shm::EntryKind::settlement:
      return shm::has_ended(head.settlement()) && head.settlement() <= shm::SlotState::expired &&
             read_items<true>(segment, head, out);
    case shm::EntryKind::extend:
      out.timing = {out.words[1].peek(), 0};
      return head.words() <= 2 + shm::kMaxItems;
    case shm::EntryKind::want:
      return head.words() == 3;
    case shm::EntryKind::open:
      return true;
    default:
      return false;
  }
}

}  // namespace allot::engine
