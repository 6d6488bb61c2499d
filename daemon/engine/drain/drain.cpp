#include "daemon/engine/drain/drain.hpp"

#include "daemon/engine/recovery/takeover.hpp"

namespace allot::engine {
namespace {

constexpr std::uint64_t kOpenTooLongMs = 25;
// Small enough that pages go back to a busy journal while it still has others to fill.
constexpr std::uint64_t kPagesPerWalk = 64;
// A checkpoint copies each account before it changes, and expiry must not wait for that.
constexpr std::uint64_t kPagesPerWalkInCheckpoint = 8;
constexpr std::size_t kPrefetchWords = 192;
constexpr std::ptrdiff_t kLookAheadWords = 96;

// Asks for the lines of the ledger state that an entry will need, and returns its end. Nothing here is
// checked yet, and a wrong guess costs only time.
ALLOT_INLINE const shm::JournalWord* prefetch_ledger_state(const ledger::LedgerState& ledger_state,
                                                           const shm::JournalWord* entry,
                                                           const shm::JournalWord* stop) {
  const shm::EntryHead head{entry->peek()};
  if (head.words() < 2 || head.words() > stop - entry) [[unlikely]] {
    return stop;
  }
  const shm::JournalWord* const end = entry + head.words();
  const shm::JournalWord* word = entry + shm::kOperationWords;
  std::size_t stride = 2;
  if (head.kind() == shm::EntryKind::settlement) {
    stride = 3;
    ledger_state.prefetch_hold(head.slot());
  } else {
    word += (head.keyed() ? shm::kKeyWords : 0) + (head.bound() ? 1 : 0);
  }
  const ledger::Account* const accounts = ledger_state.accounts().data();
  const std::size_t count = ledger_state.accounts().size();
  for (const shm::JournalWord* const last = std::min(word + stride * head.items(), end); word < last;
       word += stride) {
    if (const auto quota = static_cast<std::uint32_t>(word->peek()); quota < count)
      shm::prefetch(accounts + quota);
  }
  return end;
}

}  // namespace

std::uint64_t Drain::run() {
  behind_ = false;
  std::uint64_t words = 0;
  bool any_stalled = false;
  watches_.resize(journals_.used());
  for (std::uint32_t journal = 0; journal < watches_.size(); ++journal) {
    if (journals_.condemned(journal)) continue;
    const std::uint64_t from = journals_.drained(journal);
    // It is this record's only once the entries before it have given the others theirs.
    const shm::Journal& shared = context_.segment.journals[journal];
    const shm::Refusals refusals{shared.refusals.load()};
    const std::uint64_t refused_at = shared.head.load();
    const std::uint64_t to = walk(journal, from);
    keys_.finish_settlements();
    if (to >= refused_at) activity_.on_refusals(journal, refusals);
    // This journal may have had the reserve that an earlier one waits for.
    behind_ |= any_stalled && to != from;
    any_stalled |= watches_[journal].stalled_behind.has_value();
    if (to == from) continue;
    words += to - from;
    // A search for an id starts at the first frame that is no older than the reserve.
    context_.read_clock();
    journals_.advance(journal, to);
    context_.recorder.end_frame_if_large();
  }
  return words;
}

std::uint64_t Drain::walk(std::uint32_t journal, std::uint64_t position) {
  const shm::Journal& shared = context_.segment.journals[journal];
  // Acquires the entries that their owner's release stores published. `open` is never behind `head`.
  const std::uint64_t head = shared.head.load();
  const std::uint64_t open = shared.open.load();
  if (open == position && head <= position) return position;
  if (head > open || open - position > shm::kRingWords) {
    journals_.condemn(journal, "its positions make no sense");
    return position;
  }
  // A settlement is booked no later than the daemon's own time, so that must be read after its entry was
  // opened.
  if (shm::in_place(shm::Safeguard::fresh_clock)) context_.read_clock();
  // Once `head` is drained, `open` may already cover several entries that a later walk will find published.
  const bool overdue = head <= position && is_overdue(journal, open);
  const std::uint64_t pages =
      context_.recorder.is_building_checkpoint() ? kPagesPerWalkInCheckpoint : kPagesPerWalk;
  const std::uint64_t end = overdue ? open : std::min(head, position + pages * shm::kPageWords);
  while (position < end) {
    shm::JournalWord* const page = page_of(context_.segment, journal, position);
    if (page == nullptr) {
      journals_.condemn(journal, "it names a page that does not exist");
      break;
    }
    const std::uint64_t stop = std::min(end, shm::page_end(position));
    const shm::JournalWord* ahead = page + position % shm::kPageWords;
    const shm::JournalWord* const stop_word = ahead + (stop - position);
    while (position < stop) {
      const shm::JournalWord* const entry = page + position % shm::kPageWords;
      while (ahead != stop_word && ahead - entry < kLookAheadWords)
        ahead = prefetch_ledger_state(context_.ledger_state, ahead, stop_word);
      // The owner's core has these lines.
      shm::prefetch_once(entry + kPrefetchWords);
      shm::prefetch_once(entry + kPrefetchWords + 8);
      const std::uint64_t next = drain_entry(journal, position, page, overdue ? open : head, !overdue);
      if (next == position) return position;
      position = next;
    }
  }
  behind_ |= position < head;
  return position;
}

bool Drain::is_overdue(std::uint32_t journal, std::uint64_t open) {
  Watch& watch = watches_[journal];
  if (std::exchange(watch.open_at, open) != open) watch.open_since_ms = context_.now.ms;
  // One that is revoked already was being taken over by an earlier daemon.
  return context_.now.ms >= watch.open_since_ms + kOpenTooLongMs || open == watch.abandoned_at ||
         context_.segment.journals[journal].revoked.load() >= open;
}

ALLOT_INLINE std::uint64_t Drain::drain_entry(std::uint32_t journal, std::uint64_t position,
                                              shm::JournalWord* page, std::uint64_t end, bool published) {
  JournalEntry& operation = operation_;
  if (!read_operation(context_.segment, journal, position, page, operation) || operation.number > end ||
      (published && operation.head.result() == shm::EntryResult::open)) [[unlikely]] {
    journals_.condemn(journal, "an entry is malformed");
    return position;
  }
  const shm::EntryResult result = operation.head.result();
  const bool is_booked =
      published && result != shm::EntryResult::stopped
          ? accept(journal, applier_.book(operation, result == shm::EntryResult::won, no_fences_))
          : take_over_and_book(journal);
  return is_booked ? operation.number : position;
}

bool Drain::take_over_and_book(std::uint32_t journal) {
  Fences fences;
  const bool won = take_over(context_, counters_, recount_, keys_, operation_, fences);
  return accept(journal, applier_.book(operation_, won, fences));
}

ALLOT_INLINE bool Drain::accept(std::uint32_t journal, ApplyResult applied) {
  if (applied == ApplyResult::done) [[likely]] {
    watches_[journal].stalled_behind.reset();
  } else if (applied == ApplyResult::too_early) {
    stall(journal);
  } else if (applied == ApplyResult::nonsense) {
    journals_.condemn(journal, "an entry does not fit the books");
  }
  return applied == ApplyResult::done;
}

// An honest settlement waits for a reserve that was opened before it. That one may stand behind another
// stalled settlement, but never in a circle. So if all that it could be waiting for is stalled too, and stays
// where it is for a whole walk, some entry is false.
void Drain::stall(std::uint32_t journal) {
  std::optional<Barrier> opened =
      watches_[journal].stalled_behind ? std::nullopt : std::optional(journals_.barrier());
  watches_.resize(journals_.used());
  Watch& watch = watches_[journal];
  if (opened) {
    watch.stalled_behind = std::move(opened);
    watch.stalled_progress.reset();
    behind_ = true;
  }
  journals_.passed(*watch.stalled_behind);
  auto progress = std::optional(std::pair(watch.stalled_behind->size(), std::uint64_t{0}));
  for (const JournalMark& mark : *watch.stalled_behind) {
    if (!watches_[mark.journal].stalled_behind) progress.reset();
    if (progress) progress->second += journals_.drained(mark.journal);
  }
  if (progress && progress == watch.stalled_progress)
    journals_.condemn(journal, "it ends a reservation that was never made");
  watch.stalled_progress = progress;
}

}  // namespace allot::engine
