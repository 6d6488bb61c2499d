#include "daemon/engine/state/operation.hpp"

namespace allot::engine {
namespace {

template <bool IsEnding>
ALLOT_INLINE bool read_legs(const shm::Segment& segment, shm::EntryHead head, Operation& out) {
  constexpr unsigned kLegWords = IsEnding ? 3 : 2;
  const shm::JournalWord* word = out.words + shm::kOperationWords;
  const shm::JournalWord* const end = out.words + head.words();
  const unsigned count = head.items();
  const shm::JournalWord* notes =
      word + (head.keyed() ? shm::kKeyWords : 0) + (head.bound() ? 1 : 0) + count * kLegWords;
  if (count - 1 >= shm::kMaxItems || notes > end) return false;
  out.timing = {out.words[1].peek(), out.words[2].peek()};
  if (head.keyed()) {
    out.key = shm::KeyClaim::from_words(word[0].peek(), word[1].peek());
    word += shm::kKeyWords;
  }
  out.bound_session = head.bound() ? static_cast<std::uint32_t>(word++->peek()) : 0;
  out.leg_count = count;
  const std::size_t quotas = segment.records.size();
  for (Leg& leg : std::span(out.leg_storage).first(count)) {
    const std::uint64_t target = word[0].peek();
    const shm::Item item = shm::Item::of(target, word[1].peek());
    const std::uint64_t used = IsEnding ? word[2].peek() : 0;
    if (item.quota >= quotas || (item.amount | used) > shm::kMaxAmount) return false;
    leg = {item, used, static_cast<std::uint8_t>(target >> shm::kShadowShift), notes};
    word += kLegWords;
    notes += item.shape.steps();
  }
  return notes == end && out.timing.ttl_ms() <= shm::kMaxTtlMs;
}

}  // namespace

shm::JournalWord* page_of(const shm::Segment& segment, std::uint32_t lane, std::uint64_t position) {
  const std::uint16_t page = segment.lanes[lane].page_at(position).peek();
  return page < segment.pages.size() ? segment.pages[page].data() : nullptr;
}

bool read_operation(const shm::Segment& segment, std::uint32_t lane, std::uint64_t position,
                    shm::JournalWord* page, Operation& out) {
  out.words = page + position % shm::kPageWords;
  const shm::EntryHead head{out.words[0].peek()};
  out.head = head;
  out.lane = lane;
  out.leg_count = 0;
  if (head.tag() != shm::page_tag(lane, position / shm::kPageWords) || head.slot() >= segment.slots.size())
    return false;
  if (head.kind() == shm::EntryKind::pad) {
    out.number = shm::page_end(position);
    return true;
  }
  out.number = position + head.words();
  if (head.words() < 2 || out.number >= shm::page_end(position)) return false;
  if (head.kind() == shm::EntryKind::reserve) return read_legs<false>(segment, head, out);
  if (head.keyed() || head.bound()) return false;
  switch (head.kind()) {
    case shm::EntryKind::consume:
      return read_legs<false>(segment, head, out);
    case shm::EntryKind::ending:
      return shm::has_ended(head.ending()) && head.ending() <= shm::State::expired &&
             read_legs<true>(segment, head, out);
    case shm::EntryKind::extend:
      out.timing = {out.words[1].peek(), 0};
      return true;
    case shm::EntryKind::want:
      return head.words() == 3;
    case shm::EntryKind::open:
      return true;
    default:
      return false;
  }
}

}  // namespace allot::engine
