// Walks each journal from where the last walk stopped, and hands its entries to the applier in order.
#pragma once

#include "daemon/engine/drain/applier.hpp"

namespace allot::engine {

class Drain {
 public:
  Drain(Context& context, Journals& journals, Activity& activity, const Counters& counters, Recount& recount,
        KeyKeeper& keys, Applier& applier);

  // A bounded walk over every journal. Returns how many words it drained.
  std::uint64_t run();
  // The journal's owner is dead or revoked for good, so an entry that it has open is not waited for.
  void abandon(std::uint32_t journal) {
    watches_.resize(journals_.used());
    watches_[journal].abandoned_at = context_.segment.journals[journal].open.load();
  }
  // Whether the last walk left entries that were published.
  [[nodiscard]] bool behind() const { return behind_; }

 private:
  struct Watch {
    std::uint64_t open_at = 0;  // the operation that was last seen open, and since when
    std::uint64_t open_since_ms = 0;
    std::uint64_t abandoned_at = 0;
    // While a settlement waits for its reserve: all that was open when it began to.
    std::optional<Barrier> stalled_behind;
    std::optional<std::pair<std::size_t, std::uint64_t>>
        stalled_progress;  // marks left, and their journals' positions
  };

  std::uint64_t walk(std::uint32_t journal, std::uint64_t position);
  bool is_overdue(std::uint32_t journal, std::uint64_t open);
  // Copies out a batch of the entries before `stop`, and asks for the lines that booking them will need. It
  // stops at one that is malformed or passes `end`, and so may return none.
  std::span<JournalEntry> read_batch(std::uint32_t journal, shm::JournalWord* page, std::uint64_t position,
                                     std::uint64_t stop, std::uint64_t end, bool published);
  // Returns how many it booked. The rest stay undrained.
  std::size_t book_batch(std::uint32_t journal, std::span<JournalEntry> entries, bool published);
  ApplyResult take_over_and_book(JournalEntry& operation);
  void stall(std::uint32_t journal);

  Context& context_;
  Journals& journals_;
  Activity& activity_;
  const Counters& counters_;
  Recount& recount_;
  KeyKeeper& keys_;
  Applier& applier_;
  std::vector<Watch> watches_;
  const Fences no_fences_;
  std::vector<JournalEntry> batch_;
  bool behind_ = false;
};

}  // namespace allot::engine
