// Brings counters back to the ledger state without stopping anyone, and without knowing whether a dead
// client's last CAS landed: cut, wait, sum, repair. It is the routine audit, the recovery after a restart,
// and the way in which a free or a new window reaches a counter.
//
// 1. At the cut, every step that is booked has a version at or below the cut's.
// 2. Once the barrier has passed, no step at or below the cut is left to book, and each operation that was
//    taken over is fenced. The difference between the sum and the word is then fixed, whatever is added
//    later.
// 3. A repair waits until the events behind it are written, so a restart never finds a counter below
//    the ledger state.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "daemon/engine/state/counters.hpp"
#include "daemon/engine/state/journal_entry.hpp"
#include "daemon/engine/state/journals.hpp"

namespace allot::engine {

// The version that a takeover left in each counter that it fenced.
using Fences = absl::flat_hash_map<std::uint32_t, shm::RecordedVersion>;

class Recount {
 public:
  // In order of precedence. Only `suspicion` counts a difference as a repair.
  enum class Why : std::uint8_t { suspicion = 1, change, durable_change };

  Recount(Context& context, Journals& journals, Counters& counters);

  void request(std::uint32_t quota, Why why);
  // Runs `callback` once all that has been requested so far has been repaired.
  void after_repair(Recorder::Callback callback) { callbacks_.emplace_back(requested_, std::move(callback)); }
  // Best just after a drain, when few operations are left to sum.
  void run();

  // Whether each operation must be shown to `count` as it is booked.
  [[nodiscard]] bool is_summing() const { return phase_ == Phase::summing; }
  [[nodiscard]] bool busy() const { return phase_ != Phase::idle || !queue_.empty() || !callbacks_.empty(); }
  [[nodiscard]] bool has(std::uint32_t quota) const {
    return (quota < queued_for_.size() && queued_for_[quota] != Why{}) || cut_of_.contains(quota);
  }
  void count(const JournalEntry& operation, bool won, const Fences& fences);

  // Hands over the quotas whose counters were changed since the last call.
  std::vector<std::uint32_t> take_repaired() { return std::exchange(repaired_, {}); }

 private:
  enum class Phase { idle, summing, writing };
  struct Cut {
    std::uint32_t quota;
    std::uint32_t counter;  // the quota's own comes first, then its shards
    std::uint32_t serial;
    std::uint8_t depth;
    Why why;
    shm::Counter word;
    std::uint64_t committed;
    std::uint64_t reserved;
    std::int64_t window_end_wall_ms;
    // Of operations taken over since the cut. A child may show these units until the next recount, and so
    // seem to be using its guarantee; the parent keeps them until then.
    std::uint64_t reserved_below = 0;
    std::uint64_t committed_below = 0;
  };

  void cut();
  void count(const EntryItem& entry_item, shm::EntryKind entry, bool won, const Fences& fences);
  static void share_out_committed(std::span<Cut> group);
  void repair_all();
  void repair(const Cut& cut);
  void show_window(const Cut& cut) const;

  Context& context_;
  Journals& journals_;
  Counters& counters_;
  Phase phase_ = Phase::idle;
  std::deque<std::uint32_t> queue_;
  std::vector<Why> queued_for_;
  std::vector<Cut> cuts_;
  absl::flat_hash_map<std::uint32_t, std::uint32_t> cut_of_;
  Barrier barrier_;
  std::vector<std::uint64_t> open_at_cut_;  // by journal
  std::uint64_t requested_ = 0;
  std::uint64_t finished_ = 0;
  std::deque<std::pair<std::uint64_t, Recorder::Callback>> callbacks_;
  std::vector<std::uint32_t> repaired_;
};

}  // namespace allot::engine
