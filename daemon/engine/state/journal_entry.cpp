#include "daemon/engine/state/journal_entry.hpp"

#include "daemon/engine/state/context.hpp"

namespace allot::engine {
namespace {

template <shm::EntryKind Kind>
ALLOT_INLINE bool read_items(const shm::Segment& segment, shm::EntryHead head, const shm::JournalWord* word,
                             JournalEntry& out) {
  constexpr bool kIsSettlement = Kind == shm::EntryKind::settlement;
  constexpr unsigned kItemWords = kIsSettlement ? 3 : 2;
  const bool is_keyed = Kind == shm::EntryKind::reserve && head.keyed();
  const bool is_bound = Kind == shm::EntryKind::reserve && head.bound();
  const unsigned count = head.items();
  const unsigned before_notes =
      shm::kOperationWords + (is_keyed ? shm::kKeyWords : 0) + (is_bound ? 1 : 0) + count * kItemWords;
  if (count - 1 >= shm::kMaxItems || before_notes > head.words()) return false;
  const shm::JournalWord* const notes = out.versions = word + before_notes;
  const shm::Timing timing{word[1].peek(), word[2].peek()};
  word += shm::kOperationWords;
  out.hold.id = {head.slot(), timing.generation(), timing.time_ms()};
  if (Kind == shm::EntryKind::reserve) {
    out.hold.ttl_ms = timing.ttl_ms();
    if (timing.ttl_ms() > shm::kMaxTtlMs) return false;
    out.hold.key.reset();
    if (is_keyed) {
      out.hold.key = booked(shm::KeyClaim::from_words(word[0].peek(), word[1].peek()));
      word += shm::kKeyWords;
    }
    out.hold.bound_session = is_bound ? static_cast<std::uint32_t>(word++->peek()) : 0;
  }

  out.hold.items.resize(count, boost::container::default_init);
  if (kIsSettlement) out.ending.used.resize(count, boost::container::default_init);
  ledger::RecordedItem* next = out.hold.items.data();
  std::uint64_t* used = out.ending.used.data();
  const std::size_t quotas = segment.records.size();
  const std::uint8_t shard = out.shard = shm::Item::of(word->peek(), 0).shard;
  unsigned steps = 0;
  std::uint64_t amounts = 0;
  out.shadowed_levels = 0;
  for (; word != notes; word += kItemWords, ++next) {
    const std::uint64_t target = word[0].peek();
    const shm::Item item = shm::Item::of(target, word[1].peek());
    if (item.quota >= quotas) return false;
    if (target >> shm::kShadowShift != unsigned{shard} << 8) [[unlikely]] {
      if (item.shard != shard) return false;
      out.shadowed_levels |= (target >> shm::kShadowShift & 0xff) << 8 * (next - out.hold.items.data());
    }
    *next = booked(item);
    amounts |= item.amount;
    if (kIsSettlement) amounts |= * used++ = word[2].peek();
    steps += item.shape.steps();
  }
  return before_notes + steps == head.words() && amounts <= shm::kMaxAmount;
}

}  // namespace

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

bool read_operation(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position,
                    shm::JournalWord* page, JournalEntry& out) {
  using Kind = shm::EntryKind;
  shm::JournalWord* const words = out.words = page + position % shm::kPageWords;
  const shm::EntryHead head = out.head = {words[0].peek()};
  out.journal = journal;
  out.hold.items.clear();
  if (head.tag() != shm::page_tag(journal, position / shm::kPageWords) || head.slot() >= segment.slots.size())
    return false;
  if (head.kind() == Kind::pad) {
    out.number = shm::page_end(position);
    return true;
  }
  out.number = position + head.words();
  if (position % shm::kPageWords + head.words() >= shm::kPageWords) return false;
  if (head.kind() == Kind::reserve) return read_items<Kind::reserve>(segment, head, words, out);
  if (head.keyed() || head.bound()) return false;
  if (head.kind() == Kind::settlement) {
    return shm::has_ended(head.settlement()) && head.settlement() <= shm::SlotState::expired &&
           read_items<Kind::settlement>(segment, head, words, out);
  }
  if (head.kind() == Kind::consume) return read_items<Kind::consume>(segment, head, words, out);
  if (head.words() < 2) return false;
  switch (head.kind()) {
    case Kind::extend:
      out.hold.id = {head.slot(), shm::Timing{words[1].peek(), 0}.generation(), 0};
      return head.words() <= 2 + shm::kMaxItems;
    case Kind::want:
      return head.words() == 3;
    case Kind::open:
      return true;
    default:
      return false;
  }
}

}  // namespace allot::engine
