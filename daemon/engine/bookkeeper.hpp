// Turns an operation whose result is known into events, and tells each part that must hear of it.
#pragma once

#include "daemon/engine/key_keeper.hpp"
#include "daemon/engine/reaper.hpp"
#include "daemon/engine/registry.hpp"
#include "daemon/engine/shares.hpp"

namespace allot::engine {

enum class Booking {
  done,
  too_early,  // its reserve is still in another lane
  next_window,
  nonsense,
};

class Bookkeeper {
 public:
  struct Parts {
    Activity& activity;
    Counters& counters;
    Loans& loans;
    Recount& recount;
    Stockroom& slots;
    KeyKeeper& keys;
    Reaper& reaper;
    Windows& windows;
    Headroom& headroom;
    Registry& registry;
    Shares& shares;
  };

  Bookkeeper(Context& context, const Parts& parts) : context_(context), parts_(parts) {}

  Booking book(const Operation& operation, bool won, const Fences& fences);

  // The short way for most of a busy lane: books each plain reserve that is followed at once by its ending,
  // from `words` up to `end`, and returns where it stopped. Such a hold is never entered in the books' table.
  const shm::JournalWord* book_settled(const shm::JournalWord* words, const shm::JournalWord* end,
                                       std::uint64_t tag);

  [[nodiscard]] std::uint64_t shadow_refusals(std::uint32_t quota) const;

 private:
  template <bool Keyed, bool Watched>
  const shm::JournalWord* book_run(const shm::JournalWord* words, const shm::JournalWord* end,
                                   std::uint64_t tag);
  Booking book_reserve(const Operation& operation);
  Booking book_ending(const Operation& operation);
  Booking book_extend(const Operation& operation);
  Booking answer_want(const Operation& operation);
  Booking answer_open(const Operation& operation);
  void count_shadowed(const Leg& leg);

  Context& context_;
  Parts parts_;
  absl::flat_hash_map<std::uint32_t, std::pair<std::uint32_t, std::uint64_t>> shadowed_;  // serial and count
};

}  // namespace allot::engine
