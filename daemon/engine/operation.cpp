#include "daemon/engine/operation.hpp"

namespace allot::engine {
namespace {

bool read_legs(const shm::Segment& segment, unsigned first_word, Operation& out) {
  const bool is_ending = out.head.kind() == shm::EntryKind::ending;
  const unsigned leg_words = is_ending ? 3 : 2;
  out.leg_count = out.head.items();
  if (out.leg_count - 1 >= shm::kMaxItems) return false;
  unsigned word = first_word;
  for (Leg& leg : std::span(out.leg_storage).first(out.leg_count)) {
    if (word + leg_words > out.head.words()) return false;
    const std::uint64_t target = out.words[word].peek();
    leg = {.item = shm::Item::of(target, out.words[word + 1].peek()),
           .used = is_ending ? out.words[word + 2].peek() : 0,
           .shadowed_levels = static_cast<std::uint8_t>(target >> shm::kShadowShift),
           .notes = out.words + word + leg_words};
    if (leg.item.quota >= segment.records.size() || (leg.item.amount | leg.used) > shm::kMaxAmount)
      return false;
    word += leg_words + leg.item.shape.length();
  }
  return word == out.head.words();
}

bool read_reserve_or_ending(const shm::Segment& segment, Operation& out) {
  const unsigned first_leg = shm::kOperationWords + (out.head.keyed() ? shm::kKeyWords : 0);
  if (out.head.words() < first_leg) return false;
  out.timing = {out.words[1].peek(), out.words[2].peek()};
  if (out.head.keyed()) {
    const shm::JournalWord* const words = out.words + shm::kOperationWords;
    out.key_node = static_cast<std::uint32_t>(words[0].peek());
    out.key = {{words[1].peek(), words[2].peek()}, words[3].peek()};
    if (out.key_node >= segment.key_nodes.size()) return false;
  }
  return out.timing.ttl_ms() <= shm::kMaxTtlMs && read_legs(segment, first_leg, out);
}

}  // namespace

const shm::JournalWord* page_of(const shm::Segment& segment, std::uint32_t lane, std::uint64_t position) {
  const std::uint16_t page = segment.lanes[lane].page_at(position).peek();
  return page < segment.pages.size() ? segment.pages[page].data() : nullptr;
}

bool read_operation(const shm::Segment& segment, std::uint32_t lane, std::uint64_t position,
                    const shm::JournalWord* page, Operation& out) {
  out.words = page + position % shm::kPageWords;
  out.head = {out.words[0].peek()};
  out.lane = lane;
  out.leg_count = 0;
  const shm::EntryHead head = out.head;
  if (head.tag() != shm::page_tag(lane, position / shm::kPageWords) || head.slot() >= segment.slots.size())
    return false;
  if (head.kind() == shm::EntryKind::pad) {
    out.number = shm::page_end(position);
    return true;
  }
  out.number = position + head.words();
  if (head.words() < 2 || out.number >= shm::page_end(position)) return false;
  switch (head.kind()) {
    case shm::EntryKind::reserve:
      return read_reserve_or_ending(segment, out);
    case shm::EntryKind::ending:
      return !head.keyed() && shm::has_ended(head.ending()) && head.ending() <= shm::State::expired &&
             read_reserve_or_ending(segment, out);
    case shm::EntryKind::extend:
      out.timing = {out.words[1].peek(), 0};
      return !head.keyed();
    case shm::EntryKind::want:
      return head.words() == 3;
    case shm::EntryKind::open:
      return true;
    default:
      return false;
  }
}

}  // namespace allot::engine
