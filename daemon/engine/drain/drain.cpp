#include "daemon/engine/drain/drain.hpp"

#include "daemon/engine/drain/entry_reader.hpp"
#include "daemon/engine/recovery/takeover.hpp"

namespace allot::engine {
namespace {

constexpr std::uint64_t kOpenTooLongMs = 25;
// Small enough that pages go back to a busy journal while it still has others to fill.
constexpr std::uint64_t kPagesPerWalk = 64;
// A checkpoint copies each account before it changes, and expiry must not wait for that.
constexpr std::uint64_t kPagesPerWalkInCheckpoint = 8;
// Enough that the lines for the first have come when the last is read.
constexpr std::size_t kBatchEntries = 24;
constexpr std::size_t kPrefetchWords = 384;

ALLOT_INLINE void prefetch_for(const JournalEntry& operation, const ledger::LedgerState& ledger_state) {
  if (operation.head.kind() == shm::EntryKind::settlement) ledger_state.prefetch_hold(operation.head.slot());
  for (const ledger::RecordedItem& item : std::span(operation.hold.items.data(), operation.hold.items.size()))
    ledger_state.prefetch_account(item.quota);
}

}  // namespace

Drain::Drain(Context& context, Journals& journals, Activity& activity, const Counters& counters,
             Recount& recount, KeyKeeper& keys, Applier& applier)
    : context_(context),
      journals_(journals),
      activity_(activity),
      counters_(counters),
      recount_(recount),
      keys_(keys),
      applier_(applier),
      batch_(kBatchEntries) {}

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
    while (position < stop) {
      const std::span<JournalEntry> entries =
          read_batch(journal, page, position, stop, overdue ? open : head, !overdue);
      if (entries.empty()) {
        journals_.condemn(journal, "an entry is malformed");
        return position;
      }
      const std::size_t booked = book_batch(journal, entries, !overdue);
      if (booked != 0) position = entries[booked - 1].number;
      if (booked != entries.size()) return position;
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

[[gnu::flatten, gnu::noinline]] std::span<JournalEntry> Drain::read_batch(std::uint32_t journal,
                                                                          shm::JournalWord* page,
                                                                          std::uint64_t position,
                                                                          std::uint64_t stop,
                                                                          std::uint64_t end, bool published) {
  JournalEntry* operation = batch_.data();
  for (; position < stop && operation != batch_.data() + batch_.size(); position = operation++->number) {
    // The owner's core has these lines.
    shm::prefetch_once(page + position % shm::kPageWords + kPrefetchWords);
    shm::prefetch_once(page + position % shm::kPageWords + kPrefetchWords + 8);
    if (!read_operation(context_.segment, journal, position, page, *operation) || operation->number > end ||
        (published && operation->head.result() == shm::EntryResult::open)) [[unlikely]] {
      break;
    }
    prefetch_for(*operation, context_.ledger_state);
  }
  return {batch_.data(), operation};
}

std::size_t Drain::book_batch(std::uint32_t journal, std::span<JournalEntry> entries, bool published) {
  ApplyResult applied = ApplyResult::done;
  JournalEntry* operation = entries.data();
  for (const JournalEntry* const end = operation + entries.size(); operation != end; ++operation) {
    const shm::EntryResult result = operation->head.result();
    if (published && result != shm::EntryResult::stopped) [[likely]] {
      applied = applier_.book(*operation, result == shm::EntryResult::won, no_fences_);
    } else {
      applied = take_over_and_book(*operation);
    }
    if (applied != ApplyResult::done) [[unlikely]] {
      break;
    }
  }
  if (operation != entries.data()) watches_[journal].stalled_behind.reset();
  if (applied == ApplyResult::too_early) stall(journal);
  if (applied == ApplyResult::nonsense) journals_.condemn(journal, "an entry does not fit the books");
  return operation - entries.data();
}

[[gnu::noinline]] ApplyResult Drain::take_over_and_book(JournalEntry& operation) {
  Fences fences;
  const bool won = take_over(context_, counters_, recount_, keys_, operation, fences);
  return applier_.book(operation, won, fences);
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
