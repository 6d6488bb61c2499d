// The owner's end of a journal.
#pragma once

#include <optional>
#include <string_view>

#include "shm/layout/entry.hpp"
#include "shm/layout/segment.hpp"

namespace allot::shm {

// A reserve stops when the journal is half full, which keeps room to end what it has started.
enum class Purpose : bool { start, finish };

// An entry that the daemon can see and take over.
class Operation {
 public:
  ALLOT_INLINE Operation(Journal& journal, JournalWord* words, EntryHead head, std::uint64_t number)
      : journal_(journal), words_(words), head_(head), number_(number) {}

  [[nodiscard]] ALLOT_INLINE std::uint64_t number() const { return number_; }
  [[nodiscard]] JournalWord* words() const { return words_; }
  [[nodiscard]] EntryHead head() const { return head_; }
  // Asked between the load of a word and its CAS. The load acquires the daemon's fence, and with it the
  // store to `revoked` that came first.
  [[nodiscard]] ALLOT_INLINE bool revoked() const {
    return journal_.revoked.load() >= number_ && in_place(Safeguard::revoked_check);
  }
  // A consume's decision. It loses to a takeover, which makes the same CAS.
  [[nodiscard]] ALLOT_INLINE bool win() const {
    return words_[0].replace(head_.bits, head_.with(EntryResult::won).bits);
  }
  // The release of `head` publishes the result and the notes to the drain.
  ALLOT_INLINE void publish(EntryResult result) const {
    words_[0].put(head_.with(result).bits);
    journal_.head.store(number_);
  }

 private:
  Journal& journal_;
  JournalWord* words_;
  EntryHead head_;
  std::uint64_t number_;
};

class JournalWriter {
 public:
  // Takes up a journal where its last owner left it.
  JournalWriter(const Segment& segment, std::uint32_t journal, Holder holder);
  static std::optional<std::uint32_t> claim_journal(const Segment& segment, std::uint32_t session);
  void give_journal_back();

  [[nodiscard]] ALLOT_INLINE const Segment& segment() const { return segment_; }
  [[nodiscard]] ALLOT_INLINE Journal& journal() const { return *journal_; }
  [[nodiscard]] ALLOT_INLINE std::uint32_t journal_index() const { return journal_index_; }
  [[nodiscard]] ALLOT_INLINE std::uint64_t holder() const { return holder_; }

  // Where to fill an entry of up to `words` words, or null. A page always keeps one word for its pad.
  ALLOT_INLINE JournalWord* room(std::uint64_t words, Purpose purpose) {
    if (head_ + words >= page_end_ && !turn_page(purpose)) [[unlikely]] {
      return nullptr;
    }
    // The drain read these lines last, and a CAS waits for every earlier store to get its line.
    for (const JournalWord* line : {next_entry(), next_entry() + 8, next_entry() + 16}) {
      prefetch_once(line + kPrefetchWords + kPrefetchWords / 2);
      prefetch_to_write(line + kPrefetchWords);
    }
    return next_entry();
  }

  // The release of `open` publishes the entry and its slot's body to a takeover.
  ALLOT_INLINE Operation open(EntryHead head, std::uint64_t words) {
    JournalWord* const entry = next_entry();
    head.bits |= tag_.bits;
    const std::uint64_t number = head_ += words;
    Journal& journal = *journal_;
    entry[0].put(head.bits);
    journal.open.store(number);
    return {journal, entry, head, number};
  }

  ALLOT_INLINE bool has_slot() { return !slots_.empty() || refill_slots(); }
  ALLOT_INLINE std::uint32_t take_slot() { return slots_.take(); }

  // After a CAS that another thread has won. A rare loss is tried again soon. After many, waiting lets the
  // winner keep the cache line for a run of calls, which beats passing it to and fro.
  void back_off();

  void count_refusal(std::uint32_t record, ResultCode reason);

  // Requests that the daemon reads and the ledger never sees.
  void want(WantKind kind, std::uint32_t quota, std::uint64_t amount);
  // Returns the operation that Journal::answer will name.
  std::optional<std::uint64_t> ask_to_open(std::string_view name, std::uint32_t budget = kNone);

 private:
  static constexpr std::size_t kPrefetchWords = 64;

  [[nodiscard]] ALLOT_INLINE JournalWord* next_entry() const { return page_words_ + head_ % kPageWords; }
  bool turn_page(Purpose purpose);
  void enter_page(std::uint32_t page);
  void leave_page();
  bool refill_slots();

  const Segment& segment_;
  Journal* journal_;
  JournalWord* page_words_ = nullptr;
  std::uint64_t page_end_ = 0;
  std::uint64_t head_;
  EntryHead tag_{};
  std::uint64_t holder_;
  LocalFreeList slots_;
  std::uint32_t journal_index_;
  std::uint32_t page_ = kNone;
  std::uint64_t lost_at_ = 0;
  unsigned spins_ = 0;
};

}  // namespace allot::shm
