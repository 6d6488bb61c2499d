#include "daemon/engine/drain/drain.hpp"

#include "daemon/engine/recovery/takeover.hpp"

namespace allot::engine {
namespace {

constexpr std::uint64_t kOpenTooLongMs = 25;
// Small enough that pages go back to a busy lane while it still has others to fill.
constexpr std::uint64_t kWordsPerWalk = 64 * shm::kPageWords;
constexpr std::size_t kPrefetchWords = 192;
constexpr std::size_t kLookAheadWords = 96;

// Asks for the lines of the books that an entry will need, and returns its length. Nothing here is checked
// yet, and a wrong guess costs only time.
ALLOT_INLINE unsigned prefetch_books(const ledger::Books& books, std::span<const shm::JournalWord> words) {
  const shm::EntryHead head{words[0].peek()};
  const unsigned stride = head.kind() == shm::EntryKind::ending ? 3 : 2;
  std::size_t at = shm::kOperationWords + (head.keyed() ? shm::kKeyWords : 0) + (head.bound() ? 1 : 0);
  for (unsigned item = 0; item < head.items() && at < words.size(); ++item, at += stride) {
    const auto quota = static_cast<std::uint32_t>(words[at].peek());
    if (quota < books.accounts().size()) shm::prefetch(&books.account(quota));
  }
  if (head.kind() != shm::EntryKind::consume) books.prefetch_hold(head.slot());
  return head.words() < 2 ? words.size() : head.words();
}

}  // namespace

std::uint64_t Drain::run() {
  behind_ = false;
  std::uint64_t words = 0;
  bool any_stalled = false;
  watches_.resize(lanes_.used());
  for (std::uint32_t lane = 0; lane < watches_.size(); ++lane) {
    if (lanes_.condemned(lane)) continue;
    const std::uint64_t from = lanes_.drained(lane);
    // It is this record's only once the entries before it have given the others theirs.
    const shm::Lane& shared = context_.segment.lanes[lane];
    const shm::Refusals refusals{shared.refusals.load()};
    const std::uint64_t refused_at = shared.head.load();
    const std::uint64_t to = walk(lane, from);
    keys_.finish_endings();
    if (to >= refused_at) activity_.on_refusals(lane, refusals);
    // This lane may have had the reserve that an earlier one waits for.
    behind_ |= any_stalled && to != from;
    any_stalled |= watches_[lane].stalled_behind.has_value();
    if (to == from) continue;
    words += to - from;
    // A search for an id starts at the first frame that is no older than the reserve.
    context_.read_clock();
    lanes_.advance(lane, to);
    context_.recorder.end_frame_if_large();
  }
  return words;
}

std::uint64_t Drain::walk(std::uint32_t lane, std::uint64_t position) {
  const shm::Lane& shared = context_.segment.lanes[lane];
  // Acquires the entries that their owner's release stores published. `open` is never behind `head`.
  const std::uint64_t head = shared.head.load();
  const std::uint64_t open = shared.open.load();
  if (open == position && head <= position) return position;
  if (head > open || open - position > shm::kRingWords) {
    lanes_.condemn(lane, "its positions make no sense");
    return position;
  }
  // An ending is booked no later than the daemon's own time, so that must be read after its entry was opened.
  if (shm::in_place(shm::Safeguard::fresh_clock)) context_.read_clock();
  // Once `head` is drained, `open` may already cover several entries that a later walk will find published.
  const bool overdue = head <= position && is_overdue(lane, open);
  const std::uint64_t end = overdue ? open : std::min(head, position + kWordsPerWalk);
  while (position < end) {
    shm::JournalWord* const page = page_of(context_.segment, lane, position);
    if (page == nullptr) {
      lanes_.condemn(lane, "it names a page that does not exist");
      break;
    }
    const std::uint64_t stop = std::min(end, shm::page_end(position));
    for (std::uint64_t ahead = position; position < stop;) {
      while (ahead < std::min(stop, position + kLookAheadWords))
        ahead += prefetch_books(context_.books, {page + ahead % shm::kPageWords, stop - ahead});
      // The owner's core has these lines.
      shm::prefetch_once(page + position % shm::kPageWords + kPrefetchWords);
      shm::prefetch_once(page + position % shm::kPageWords + kPrefetchWords + 8);
      const std::uint64_t next = drain_entry(lane, position, page, overdue ? open : head, !overdue);
      if (next == position) return position;
      position = next;
    }
  }
  behind_ |= position < head;
  return position;
}

bool Drain::is_overdue(std::uint32_t lane, std::uint64_t open) {
  Watch& watch = watches_[lane];
  if (std::exchange(watch.open_at, open) != open) watch.open_since_ms = context_.now.ms;
  // One that is revoked already was being taken over by an earlier daemon.
  return context_.now.ms >= watch.open_since_ms + kOpenTooLongMs || open == watch.abandoned_at ||
         context_.segment.lanes[lane].revoked.load() >= open;
}

ALLOT_INLINE std::uint64_t Drain::drain_entry(std::uint32_t lane, std::uint64_t position,
                                              shm::JournalWord* page, std::uint64_t end, bool published) {
  Operation& operation = operation_;
  if (!read_operation(context_.segment, lane, position, page, operation) || operation.number > end ||
      (published && operation.head.result() == shm::Result::open)) [[unlikely]] {
    lanes_.condemn(lane, "an entry is malformed");
    return position;
  }
  const shm::Result result = operation.head.result();
  const bool is_booked =
      published && result != shm::Result::stopped
          ? accept(lane, bookkeeper_.book(operation, result == shm::Result::won, no_fences_))
          : take_over_and_book(lane);
  return is_booked ? operation.number : position;
}

bool Drain::take_over_and_book(std::uint32_t lane) {
  Fences fences;
  const bool won = take_over(context_, counters_, recount_, keys_, operation_, fences);
  return accept(lane, bookkeeper_.book(operation_, won, fences));
}

ALLOT_INLINE bool Drain::accept(std::uint32_t lane, Booking booking) {
  if (booking == Booking::done) [[likely]] {
    watches_[lane].stalled_behind.reset();
  } else if (booking == Booking::too_early) {
    stall(lane);
  } else if (booking == Booking::nonsense) {
    lanes_.condemn(lane, "an entry does not fit the books");
  }
  return booking == Booking::done;
}

// An honest ending waits for a reserve that was opened before it. That one may stand behind another stalled
// ending, but never in a circle. So if all that it could be waiting for is stalled too, and stays where it is
// for a whole walk, some entry is false.
void Drain::stall(std::uint32_t lane) {
  std::optional<Barrier> opened =
      watches_[lane].stalled_behind ? std::nullopt : std::optional(lanes_.barrier());
  watches_.resize(lanes_.used());
  Watch& watch = watches_[lane];
  if (opened) {
    watch.stalled_behind = std::move(opened);
    watch.stalled_progress.reset();
    behind_ = true;
  }
  lanes_.passed(*watch.stalled_behind);
  auto progress = std::optional(std::pair(watch.stalled_behind->size(), std::uint64_t{0}));
  for (const LaneMark& mark : *watch.stalled_behind) {
    if (!watches_[mark.lane].stalled_behind) progress.reset();
    if (progress) progress->second += lanes_.drained(mark.lane);
  }
  if (progress && progress == watch.stalled_progress)
    lanes_.condemn(lane, "it ends a reservation that was never made");
  watch.stalled_progress = progress;
}

}  // namespace allot::engine
