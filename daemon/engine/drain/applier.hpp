// Turns an operation whose result is known into events, and tells each part that must hear of it.
#pragma once

#include "daemon/engine/changes/registry.hpp"
#include "daemon/engine/policy/shares.hpp"
#include "daemon/engine/recovery/reaper.hpp"
#include "daemon/engine/tables/free_lists.hpp"
#include "daemon/engine/tables/key_keeper.hpp"

namespace allot::engine {

enum class ApplyResult {
  done,
  too_early,  // its reserve is still in another journal
  next_window,
  nonsense,
};

class Applier {
 public:
  struct Parts {
    Activity& activity;
    Counters& counters;
    Allowances& allowances;
    Recount& recount;
    FreeList& slots;
    KeyKeeper& keys;
    Reaper& reaper;
    Windows& windows;
    Registry& registry;
    Shares& shares;
  };

  Applier(Context& context, const Parts& parts) : context_(context), parts_(parts) {}

  ApplyResult book(JournalEntry& operation, bool won, const Fences& fences);

  [[nodiscard]] std::uint64_t shadow_refusals(std::uint32_t quota) const;

 private:
  ApplyResult book_reserve(const JournalEntry& operation);
  ApplyResult book_consume(const JournalEntry& operation, std::uint64_t time_ms);
  ApplyResult book_settlement(JournalEntry& operation, std::uint64_t time_ms);
  bool admit_spending(const shm::Item& item, std::uint64_t used, std::uint64_t time_ms);
  ApplyResult book_extend(const JournalEntry& operation);
  ApplyResult book_progress(const JournalEntry& operation, std::size_t items);
  ApplyResult answer_want(const JournalEntry& operation);
  ApplyResult answer_open(const JournalEntry& operation);
  void count_shadowed(const JournalEntry& operation);

  Context& context_;
  Parts parts_;
  absl::flat_hash_map<std::uint32_t, std::pair<std::uint32_t, std::uint64_t>> shadowed_;  // serial and count
};

}  // namespace allot::engine
