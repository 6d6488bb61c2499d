#include "daemon/engine/drain/entry_reader.hpp"

namespace allot::engine {
namespace {

// For items with high bits set. False unless those are all shadows, and not another shard or too large an
// amount.
[[gnu::noinline]] bool read_shadows(const shm::JournalWord* word, unsigned item_words, JournalEntry& out) {
  for (std::size_t index = 0; index < out.hold.items.size(); ++index, word += item_words) {
    const std::uint64_t target = word->peek();
    const std::uint64_t used = out.head.kind() == shm::EntryKind::settlement ? out.ending.used[index] : 0;
    if (shm::Item::of(target, 0).shard != out.shard ||
        (out.hold.items[index].amount | used) > shm::kMaxAmount)
      return false;
    out.shadowed_levels |= (target >> shm::kShadowShift & 0xff) << 8 * index;
  }
  return true;
}

template <shm::EntryKind Kind>
ALLOT_INLINE bool read_items(std::size_t quotas, shm::EntryHead head, const shm::JournalWord* word,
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
  out.shard = shm::Item::of(word->peek(), 0).shard;
  const std::uint64_t shard_bits = shm::Item{.shard = out.shard}.target();
  const shm::JournalWord* const first = word;
  std::uint64_t end = before_notes;
  std::uint64_t high_bits = 0;  // the bits above a shape, and above an amount
  static_assert(shm::kMaxAmount + 1 == std::uint64_t{1} << shm::kShadowShift);
  do {
    const std::uint64_t target = word[0].peek();
    if (shm::Item::of(target, 0).quota >= quotas) return false;
    next->set_target(target & shm::kMaxAmount);
    high_bits |= (target ^ shard_bits) | (next++->amount = word[1].peek());
    if (kIsSettlement) high_bits |= * used++ = word[2].peek();
    end += shm::Item::of(target, 0).shape.steps();
    word += kItemWords;
  } while (word != notes);
  out.shadowed_levels = 0;
  return end == head.words() && (high_bits <= shm::kMaxAmount || read_shadows(first, kItemWords, out));
}

}  // namespace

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
  if (head.kind() == Kind::reserve)
    return read_items<Kind::reserve>(segment.records.size(), head, words, out);
  if (head.keyed() || head.bound()) return false;
  if (head.kind() == Kind::settlement) {
    return shm::has_ended(head.settlement()) && head.settlement() <= shm::SlotState::expired &&
           read_items<Kind::settlement>(segment.records.size(), head, words, out);
  }
  if (head.kind() == Kind::consume)
    return read_items<Kind::consume>(segment.records.size(), head, words, out);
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
