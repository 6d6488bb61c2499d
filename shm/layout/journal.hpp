// A journal is one thread's journal: a ring of pages, addressed by a position, in words, that only grows. An
// operation's number is the position at which its entry ends.
//
// 1. tail <= head <= open, and at most one entry lies between `head` and `open`.
// 2. An entry is whole, but for its notes and outcome, before `open` covers it.
// 3. `revoked` only rises. An operation at or below it starts no new CAS on a counter, slot or key bucket.
// 4. `tail` passes an entry only once the ledger's write of it has completed.
#pragma once

#include <array>
#include <cstdint>

#include "shm/layout/record.hpp"
#include "shm/layout/verdict.hpp"

namespace allot::shm {

#ifdef ALLOT_SIMULATION
// Small, so that a few operations cross a page and a run starts quickly.
inline constexpr std::uint64_t kPageWords = 64;
inline constexpr std::uint64_t kRingPages = 16;
#else
inline constexpr std::uint64_t kPageWords = 2048;
inline constexpr std::uint64_t kRingPages = 1024;
#endif
inline constexpr std::uint64_t kRingWords = kPageWords * kRingPages;
inline constexpr std::uint64_t kRevokedForGood = UINT64_MAX;
inline constexpr std::uint32_t kDaemonJournal = 0;

using JournalWord = Shared<std::uint64_t>;
using Page = std::array<JournalWord, kPageWords>;

constexpr std::uint64_t page_end(std::uint64_t position) { return (position / kPageWords + 1) * kPageWords; }

enum class Turn : std::uint32_t { absent, waiting, called };

// A thread's place in the queue. It writes the request and then `waiting`; the daemon moves it to `called`.
struct Waiter {
  Shared<Turn> turn;  // a futex
  Shared<std::uint32_t> count;
  Shared<std::uint64_t> ticket;
  Shared<std::uint32_t> position;  // by the daemon
  std::array<SharedItem, kMaxItems> items;
};

// How often a journal's threads have been refused in all, and the record and the reason of the last refusal.
// Before another cause takes its place the word goes into the journal, so the daemon can tell whose each
// refusal was.
struct Refusals {
  static constexpr unsigned kRecordBits = 26;
  static constexpr unsigned kCauseBits = kRecordBits + 4;
  static_assert(static_cast<int>(ResultCode::no_record) < 16);
  std::uint64_t bits = 0;

  [[nodiscard]] std::uint32_t record() const { return bits & ((1U << kRecordBits) - 1); }
  [[nodiscard]] ResultCode reason() const { return static_cast<ResultCode>(bits >> kRecordBits & 15); }
  [[nodiscard]] Refusals one_more(std::uint32_t by_record, ResultCode why) const {
    return {((bits >> kCauseBits) + 1) << kCauseBits | static_cast<std::uint64_t>(why) << kRecordBits |
            by_record};
  }
  [[nodiscard]] std::int64_t since(Refusals earlier) const {
    return static_cast<std::int64_t>(((bits >> kCauseBits) - (earlier.bits >> kCauseBits)) << kCauseBits) >>
           kCauseBits;
  }
};

struct alignas(128) Journal {
  // By its thread.
  Shared<std::uint64_t> open;
  Shared<std::uint64_t> head;
  Shared<std::uint64_t> refusals;

  // Rarely written, because every step reads it.
  alignas(64) Shared<std::uint64_t> revoked;
  Shared<std::uint32_t> session;  // of the owner, by CAS; zero while the journal is free

  // By the daemon.
  alignas(128) Shared<std::uint64_t> tail;
  Shared<std::uint64_t> answer;  // to the last request to open a quota: its operation << 8 | result

  alignas(64) Waiter waiter;
  std::array<Shared<std::uint16_t>, kRingPages> pages;  // by its thread

  Shared<std::uint16_t>& page_at(std::uint64_t position) { return pages[position / kPageWords % kRingPages]; }
};

}  // namespace allot::shm
