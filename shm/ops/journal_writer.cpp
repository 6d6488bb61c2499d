#include "shm/ops/journal_writer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace allot::shm {

JournalWriter::JournalWriter(const Segment& segment, std::uint32_t journal, Holder holder)
    : segment_(segment),
      journal_(&segment.journals[journal]),
      head_(journal_->head.load()),
      holder_(std::bit_cast<std::uint64_t>(holder)),
      journal_index_(journal) {
  // A free journal keeps its page unless it stands at a page's edge.
  if (head_ % kPageWords != 0) enter_page(journal_->page_at(head_).peek() % segment.pages.size());
}

std::optional<std::uint32_t> JournalWriter::claim_journal(const Segment& segment, std::uint32_t session) {
  for (std::uint32_t index = kDaemonJournal + 1, end = segment.journal_extent(); index < end; ++index) {
    Shared<std::uint32_t>& owner = segment.journals[index].session;
    if (owner.peek() != 0) continue;
    // Raised first, so that the daemon is watching the journal before anyone can die in it.
    Shared<std::uint32_t>& used = segment.header->journals_used;
    for (std::uint32_t seen = used.load(); seen <= index; seen = used.load()) used.replace(seen, index + 1);
    if (owner.replace(0, session)) return index;
  }
  return std::nullopt;
}

void JournalWriter::give_journal_back() {
  slots_.give_up(segment_.slot_pool, journal_index_, head_);
  // A page that was stocked and never written: a free journal has none at a page's edge.
  if (head_ % kPageWords == 0) leave_page();
  journal_->session.store(0);
}

// A death in here leaves claimed pages that are not the one under `head`; the daemon takes those back.
bool JournalWriter::turn_page(Purpose purpose) {
  if (page_ != kNone) {
    open(EntryHead::of(EntryKind::pad, 0), page_end_ - head_).publish(EntryResult::won);
    leave_page();
  }
  const bool starting = purpose == Purpose::start;
  const auto backlog = static_cast<std::int64_t>(head_ - journal_->tail.load());
  if (backlog > static_cast<std::int64_t>(starting ? kRingWords / 2 : kRingWords - 2 * kPageWords))
    return false;

  const Geometry& geometry = segment_.identity.geometry;
  const BlockPool& pool = segment_.page_pool;
  const std::uint32_t pages = geometry.journal_pages + segment_.journal_extent();
  std::uint32_t page = pool.claim(journal_index_, geometry.settlement_pages(), pages);
  if (page == kNone && !starting) page = pool.claim(journal_index_, 0, pages);
  if (page == kNone) return false;
  journal_->page_at(head_).put(static_cast<std::uint16_t>(page));
  enter_page(page);
  return true;
}

void JournalWriter::enter_page(std::uint32_t page) {
  page_ = page;
  page_words_ = segment_.pages[page].data();
  page_end_ = page_end(head_);
  tag_ = EntryHead{}.with_tag(page_tag(journal_index_, head_ / kPageWords));
  for (std::size_t word = 0; word < kPrefetchWords; word += 8)
    prefetch_to_write(page_words_ + head_ % kPageWords + word);
}

void JournalWriter::leave_page() {
  if (page_ != kNone) segment_.page_pool.spend(page_, journal_index_, head_);
  page_ = kNone;
  page_end_ = 0;
}

void JournalWriter::back_off() {
  constexpr std::uint64_t kSoonAfterWords = 64;
  constexpr unsigned kFewestSpins = 1;
  constexpr unsigned kMostSpins = 2048;
  const bool again = head_ - std::exchange(lost_at_, head_) < kSoonAfterWords;
  spins_ = std::clamp(again ? 4 * spins_ : spins_ / 4, kFewestSpins, kMostSpins);
  spin(spins_);
}

bool JournalWriter::refill_slots() {
  return segment_.header->holds_full.peek() == 0 &&
         slots_.refill(segment_.slot_pool, segment_.slot_block_extent(), journal_index_, head_);
}

void JournalWriter::want(WantKind kind, std::uint32_t quota, std::uint64_t amount) {
  constexpr unsigned kWords = 3;
  JournalWord* const words = room(kWords, Purpose::start);
  if (words == nullptr) return;
  words[1].put(quota | std::uint64_t{static_cast<std::uint8_t>(kind)} << 32);
  words[2].put(amount);
  open(EntryHead::of(EntryKind::want, kWords), kWords).publish(EntryResult::won);
}

// In a flood that outruns the daemon they are left to count under the next cause, so that they never crowd
// reserves out.
void JournalWriter::count_refusal(std::uint32_t record, ResultCode reason) {
  const std::uint64_t most_backlog =
      std::min(kRingWords, segment_.identity.geometry.journal_pages * kPageWords) / 4;
  const Refusals before{journal_->refusals.peek()};
  if ((before.record() != record || before.reason() != reason) &&
      head_ - journal_->tail.peek() < most_backlog)
    want(WantKind::refusals, before.record(), before.bits);
  journal_->refusals.store(before.one_more(record, reason).bits);
}

std::optional<std::uint64_t> JournalWriter::ask_to_open(std::string_view name, std::uint32_t budget) {
  const std::size_t count = 2 + (name.size() + 7) / 8;
  JournalWord* const words = room(count, Purpose::start);
  if (words == nullptr) return std::nullopt;
  words[1].put(name.size() | std::uint64_t{budget} << 32);
  for (std::size_t word = 2; word < count; ++word) {
    std::uint64_t bytes = 0;
    name.copy(reinterpret_cast<char*>(&bytes), sizeof bytes, (word - 2) * sizeof bytes);
    words[word].put(bytes);
  }
  open(EntryHead::of(EntryKind::open, count), count).publish(EntryResult::won);
  return head_;
}

}  // namespace allot::shm
