// Knows what has really been decided, by watching each write to a slot, and holds the counters, the clients'
// answers and the ledger against it. It takes nothing from the engine's books.
#pragma once

#include <fmt/core.h>

#include <allot/status.hpp>
#include <deque>

#include "shm/ops/reserve.hpp"
#include "shm/ops/settlement.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/scenario.hpp"

namespace allot::sim {

inline constexpr std::uint64_t kNever = UINT64_MAX;

using Configs = std::vector<std::shared_ptr<const config::Config>>;

// While one exists, shared accesses are the simulator's own: they are neither seen nor interrupted.
class Unseen {
 public:
  Unseen();
  Unseen(const Unseen&) = delete;
  Unseen& operator=(const Unseen&) = delete;
  ~Unseen();

 private:
  bool was_unseen_;
};

struct Hold;

// A change to what a quota has committed: a commit, a late charge or a free.
struct Change {
  std::int64_t amount;
  std::int64_t wall_ms;
  const Hold* commit_of = nullptr;
  std::uint64_t free_number = 0;
};

// The truth about one name.
struct Level {
  std::string name;
  Level* parent = nullptr;
  std::uint64_t reserved = 0;
  std::vector<Change> changes;
  std::uint64_t overrun = 0;  // all that was ever charged without having been granted
  std::uint64_t version = 0;  // the highest that a grant has shown

  // Rules loosen as soon as the daemon writes them, and tighten once it has finished.
  std::uint64_t allowed = 0;
  std::uint64_t queued_since = kNever;
  bool drops_usage = false;  // it is, or is about to be, no capacity

  // Over all of the scenario's configs.
  const config::Window* window = nullptr;
  bool strict = false;  // or lent: a power loss must not undo its commits
  bool lent = false;
  bool sharded = false;
  bool may_be_charged = false;
  double units_per_us = 0;

  // Of a rate: a bound on the bucket's contents plus what its holds could give back.
  std::optional<double> bucket;
  std::uint64_t drawn = 0;
  std::uint64_t burst = 0;

  // Of a sharded quota: the part of `overrun` that the daemon has had the time to tell the other counters of.
  std::uint64_t overrun_reviewed = 0;

  // Of a lent one.
  std::uint64_t rival_held = 0;
  std::vector<Change> rival_changes;
  std::uint64_t excused = 0;  // holds that a power loss brought back, and frees in a window
  double pool_debt = 0;
  std::int64_t pool_debt_at_us = 0;
};

// One level of one quota of a reserve.
struct Leg {
  Level* level;
  shm::Kind kind;
  std::size_t item;
  std::uint64_t amount;
  std::uint64_t loosest;  // the highest limit since the attempt began
  std::uint64_t overrun_before;
};

struct Hold {
  shm::HoldId id;
  std::vector<std::string> names;
  std::vector<std::uint64_t> amounts;
  std::vector<Leg> entry_items;
  Act act = Act::reserve;
  bool is_consume = false;  // one with no key, and so no slot and no id
  unsigned key = 0;         // tells keys of different quotas apart
  std::uint32_t bound_session = 0;
  std::uint64_t deadline_ms = 0;
  std::uint64_t earliest_deadline_ms = 0;  // a report may be overdue just before an extension
  std::uint64_t granted_at = 0;            // a moment

  shm::SlotState state = shm::SlotState::held;
  // The most, for each item. A report that was begun and not decided may count too, as its usage took place.
  std::vector<std::uint64_t> reported;
  std::vector<std::uint64_t> perhaps_reported;
  std::vector<std::uint64_t> used;
  std::uint64_t ended_ms = 0;
  std::uint64_t ended_at = kNever;
  bool report_was_overdue = false;
  bool charged_late = false;
  bool lost = false;  // with the power
};

inline void raise_to(std::vector<std::uint64_t>& most, std::span<const std::uint64_t> amounts) {
  most.resize(std::max(most.size(), amounts.size()));
  std::ranges::transform(most, amounts, most.begin(), std::ranges::max);
}

// The attempt that a client is in the middle of.
struct Call {
  bool active = false;
  Hold hold;  // of a reserve: what it asks for. Of a commit: `used`. Of progress: `reported`.
  bool called = false;
  bool again = false;
  const Memory* memory = nullptr;
  std::uint32_t journal = 0;
  std::uint64_t began_at = 0;
  std::int64_t began_ns = 0;
  std::int64_t wall_ms = 0;
  shm::Now now{};
  std::uint64_t version_before = 0;
  const Hold* decided = nullptr;
};

class Oracle {
 public:
  Oracle(Machine& machine, Marks& marks, const Configs& configs, const std::set<std::string>& names,
         std::size_t clients);

  template <class... Arguments>
  void require(bool holds, fmt::format_string<Arguments...> otherwise, Arguments&&... arguments) {
    if (!holds && failure_.empty()) failure_ = fmt::format(otherwise, std::forward<Arguments>(arguments)...);
  }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  void mark(std::string_view branch, std::uint64_t times = 1) {
    if (times != 0) marks_[branch] += times;
  }

  // Around each write. `call` is null for the daemon's.
  void before_write(const Place& place, Call* call);
  void after_write() {
    if (write_.memory != nullptr) judge_write();
  }

  // From the clients, around each attempt.
  Call& call_of(std::size_t client) { return calls_[client]; }
  void begin(Call& call, const Memory& memory, std::uint32_t journal, shm::Now now);
  void begin_reserve(Call& call, const Step& step, std::span<const shm::BoundDemand> demands);
  void begin_progress(Call& call, const shm::HoldId& id, std::span<const std::uint64_t> amounts);
  void end_reserve(Call& call, shm::ResultCode code, const shm::Attempt& attempt);
  void end_settlement(Call& call, const shm::HoldId& id, shm::ResultCode code,
                      const shm::SettleResult& ended);

  // After each call. `decided` is what any of its attempts granted or ended.
  void check_reserve(const Step& step, Status status, const Hold* given, bool replayed, const Hold* decided,
                     std::uint64_t began_at);
  void check_consume(const Step& step, Status status, bool replayed, const Hold* decided);
  void check_look_up(const Step& step, Status status, const Hold* found, std::uint64_t began_at);
  void check_settlement(const Step& step, Status status, const Hold& hold, const Hold* decided);
  void on_sync(std::uint64_t asked_at) { synced_before_ = std::max(synced_before_, asked_at); }
  Hold* find(const shm::HoldId& id);

  // From the daemon.
  void on_daemon_runs() { daemon_ran_ns_ = machine_.monotonic_ns(); }
  void on_round(std::uint64_t now_ms) { daemon_clock_ms_ = now_ms; }
  void on_daemon_up() { daemon_down_since_ = kNever; }
  void on_daemon_down() { daemon_down_since_ = std::min(daemon_down_since_, machine_.moment); }
  void before_config(const config::Config& config);
  // Between rounds, when each rule of `context` must stand in the segment.
  void confirm_rules(const engine::Context& context);
  // After a round that left nothing to recount.
  void confirm_charges(const shm::Segment& segment);
  [[nodiscard]] std::uint64_t next_free() const { return frees_ + 1; }
  void on_free(const std::string& name, std::uint64_t amount);
  void on_free_answered(std::uint64_t number) { unanswered_frees_.erase(number); }
  void on_late_charge(const std::string& name, std::uint16_t shape, Change change);
  void on_power_loss() { power_was_lost_ = true; }
  // Takes back what the last daemon's death undid, and checks that nothing answered for is among it.
  void after_recovery();

  // From the lender's other borrower: what it holds now, and what it has just committed or freed.
  void on_rival(const std::string& name, std::uint64_t held, std::int64_t committed);

  // At rest.
  void check_ledger(const ledger::LedgerState& ledger_state);

  // What a damaged segment cannot be held to.
  bool trusts_counters = true;
  bool trusts_segment = true;

 private:
  struct Replay;

  Level& add_level(const std::string& name);
  Level* level_of(const shm::Segment& segment, const shm::Record& record);
  [[nodiscard]] std::uint64_t least_of(const std::vector<Change>& changes,
                                       const config::Window* window) const;
  [[nodiscard]] std::uint64_t least_committed(const Level& level) const {
    return least_of(level.changes, level.window);
  }
  [[nodiscard]] std::uint64_t least_used(const Level& level) const {
    return least_committed(level) + level.reserved;
  }

  void judge_write();
  void on_slot_write(std::uint32_t slot, shm::SlotWord before, shm::SlotWord after);
  void on_entry_write(shm::EntryHead before, shm::EntryHead after);
  void on_record_write(const shm::Record& record);
  void follow_rules(Level& level, const shm::Record& record);
  void grant(Call& call, const shm::HoldId& id, std::uint64_t deadline_ms);
  void check_admission(const Call& call, const Leg& entry_item);
  void check_guarantees(const Level& parent);
  void check_cost(const Hold& hold, const std::vector<std::uint64_t>& amounts);
  void end(Hold& hold, shm::SlotState settlement);
  void count_hold(const Hold& hold, int sign);
  void check_counter(const Level& level, const shm::Segment& segment, const shm::Record& record);
  void check_counters();
  void refill_buckets();
  void spend_from_pool(Level& level, std::uint64_t amount);
  void check_pool(Level& level);
  [[nodiscard]] unsigned key_of(const Step& step) const;
  [[nodiscard]] const Hold* keeper_of(unsigned key, bool even_if_given_back) const;
  void check_key_refusal(const Step& step, Status status);
  void check_replay(const Call& call, const shm::KeyMatch& match);

  Replay replay();
  const Hold* match(const Replay& replayed, const ledger::Consumed& event,
                    const ledger::LedgerState& ledger_state) const;
  void undo_what_was_lost(const Replay& replayed);

  Machine& machine_;
  Marks& marks_;
  const Configs& configs_;
  std::string failure_;
  std::map<std::string, Level> levels_;
  std::vector<std::pair<shm::Digest, Level*>> digests_;
  shm::Digest digest_seed_{};
  std::deque<Hold> holds_;
  std::vector<Call> calls_;

  Place write_;
  Call* writer_ = nullptr;
  shm::u128 word_before_ = 0;

  std::int64_t daemon_ran_ns_ = 0;
  std::uint64_t daemon_clock_ms_ = 0;  // no later than any reading of the present round
  std::uint64_t daemon_down_since_ = 0;
  std::uint64_t refilled_us_ = 0;
  std::uint64_t synced_before_ = 0;
  std::uint64_t frees_ = 0;
  std::set<std::uint64_t> unanswered_frees_;
  bool power_was_lost_ = false;
};

}  // namespace allot::sim
