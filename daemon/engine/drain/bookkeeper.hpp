// Turns an operation whose result is known into events, and tells each part that must hear of it.
#pragma once

#include "daemon/engine/changes/registry.hpp"
#include "daemon/engine/policy/shares.hpp"
#include "daemon/engine/recovery/reaper.hpp"
#include "daemon/engine/tables/key_keeper.hpp"
#include "daemon/engine/tables/supply.hpp"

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

  [[nodiscard]] std::uint64_t shadow_refusals(std::uint32_t quota) const;

 private:
  Booking book_reserve(const Operation& operation);
  Booking book_consume(const Operation& operation);
  Booking book_ending(const Operation& operation);
  bool admit_spending(const shm::Item& item, std::uint64_t used, std::uint64_t time_ms);
  Booking book_extend(const Operation& operation);
  Booking answer_want(const Operation& operation);
  Booking answer_open(const Operation& operation);
  void count_shadowed(const Leg& leg);

  Context& context_;
  Parts parts_;
  absl::flat_hash_map<std::uint32_t, std::pair<std::uint32_t, std::uint64_t>> shadowed_;  // serial and count
};

}  // namespace allot::engine
