#include "daemon/engine/drain/entry_reader.hpp"
#include "tests/fuzz/target.hpp"

#include <cstring>
#include <memory>

namespace allot::fuzz {
namespace {

constexpr std::uint32_t kFuzzedJournal = 1;

const shm::Segment& small_segment() {
  static constexpr shm::Geometry kGeometry{
      .quotas = 8, .slot_blocks = 1, .key_chunks = 1, .key_chains = 1, .journals = 2, .journal_pages = 1};
  static std::vector<shm::Header> memory(shm::Segment::size_of(kGeometry) / sizeof(shm::Header) + 1);
  static const shm::Segment segment(memory.data(), {.geometry = kGeometry});
  return segment;
}

void check_bounds(const engine::JournalEntry& operation, const shm::JournalWord* end) {
  const shm::Segment& segment = small_segment();
  insist(operation.head.slot() < segment.slots.size(), "its slot exists");
  insist(operation.hold.items.size() <= shm::kMaxItems, "its items fit");
  for (const engine::EntryItem& entry_item : operation.entry_items()) {
    insist(entry_item.item.quota < segment.records.size(), "its quotas exist");
    insist(entry_item.item.amount <= shm::kMaxAmount && entry_item.used <= shm::kMaxAmount,
           "its amounts fit a counter");
    insist(
        entry_item.versions > operation.words && entry_item.versions + entry_item.item.shape.steps() <= end,
        "its notes lie inside it");
  }
}

// The input is the end of a page, which has an allocation to itself so that a sanitizer sees a read past it.
bool read_entries(std::string_view input) {
  const std::size_t words = std::min<std::size_t>(input.size() / 8, shm::kPageWords);
  const auto page = std::make_unique<shm::Page>();
  std::uint64_t position = shm::kPageWords - words;
  if (words != 0) std::memcpy(static_cast<void*>(page->data() + position), input.data(), words * 8);
  for (engine::JournalEntry operation{}; position < shm::kPageWords; position = operation.number) {
    if (!engine::read_operation(small_segment(), kFuzzedJournal, position, page->data(), operation))
      return false;
    insist(operation.number > position && operation.number <= shm::kPageWords,
           "the drain moves on, within the page");
    check_bounds(operation, page->data() + operation.number);
  }
  return true;
}

std::string entry_then_pad(shm::EntryHead head, std::vector<std::uint64_t> words) {
  const std::uint64_t tag = shm::page_tag(kFuzzedJournal, 0);
  words.insert(words.begin(), head.with(shm::EntryResult::won).with_tag(tag).bits);
  words.push_back(shm::EntryHead::of(shm::EntryKind::pad, 0).with_tag(tag).bits);
  return text_in(std::as_bytes(std::span(words)));
}

}  // namespace

Target journal() {
  using Head = shm::EntryHead;
  using Kind = shm::EntryKind;
  const std::uint64_t one_level = shm::Item{1, {1}}.target();
  const std::uint64_t two_levels = shm::Item{2, {0b0101}}.target();
  return {read_entries,
          {entry_then_pad(Head::of(Kind::reserve, 10, 5, 2), {1, 2, one_level, 9, two_levels, 9, 0, 0, 0}),
           entry_then_pad(Head::of(Kind::reserve, 9, 5, 1).with_flags(true, true),
                          {1, 2, 3, 4, 5, one_level, 9, 0}),
           entry_then_pad(Head::of(Kind::consume, 7, 0, 1), {0, 2, two_levels, 9, 0, 0}),
           entry_then_pad(Head::of(Kind::settlement, 8, 5, 1).with(shm::SlotState::committed),
                          {1, 2, two_levels, 9, 4, 0, 0}),
           entry_then_pad(Head::of(Kind::extend, 2, 5), {1}), entry_then_pad(Head::of(Kind::want, 3), {1, 9}),
           entry_then_pad(Head::of(Kind::open, 3), {1, 'q'})}};
}

}  // namespace allot::fuzz
