// All of the daemon's work on one segment, as a round that never blocks. The parts are in the order of their
// dependencies: each knows only those above it.
#pragma once

#include <chrono>

#include "daemon/engine/changes/adjustments.hpp"
#include "daemon/engine/changes/alerts.hpp"
#include "daemon/engine/changes/audit.hpp"
#include "daemon/engine/changes/evictor.hpp"
#include "daemon/engine/changes/lost_settlements.hpp"
#include "daemon/engine/changes/tenancy.hpp"
#include "daemon/engine/drain/sessions.hpp"
#include "daemon/engine/policy/wait_queue.hpp"
#include "daemon/engine/policy/window_rewind.hpp"
#include "daemon/engine/tables.hpp"

namespace allot::engine {

class Engine {
 public:
  enum class Start {
    new_segment,   // with no memory yet; it is filled from the ledger state
    kept_segment,  // one that continues_ledger
  };

  // Blocks until the start is durable. Throws std::runtime_error if it cannot be, or the quotas do not fit.
  Engine(const shm::Segment& segment, Backing& backing, Start start, Recorder& recorder, Host& host,
         Tally& tally, std::shared_ptr<const config::Config> config);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Returns how long the caller may sleep, unless the doorbell rings.
  std::chrono::microseconds round();
  // Whether somebody waits for what the disk is doing, so that the nap is best spent waiting for that.
  [[nodiscard]] bool awaits_disk() const;

  // Applies all of the config or, with the reason, none of it.
  std::optional<std::string> reload(std::shared_ptr<const config::Config> config);

  // Runs `callback` once the ledger state's changes so far are durable and in the counters.
  void after_effect(Recorder::Callback callback);

  // Both block until all that is drained is durable, and leave no callback waiting. After `pause`, clients go
  // on ending holds in the segment for the next daemon; after `retire` they can change nothing in it.
  void pause();
  void retire();

  // Whether counters may still differ from the ledger state for a reason that the engine knows of.
  [[nodiscard]] bool settling() const { return recount.busy() || journals.awaited() || sessions.any_dead(); }

  Context context;
  Growth growth;
  Journals journals{context};
  FreeLists free_lists{context, journals};
  Activity activity{context};
  Counters counters{context};
  Recount recount{context, journals, counters};
  KeyKeeper keys{context, growth};
  Reaper reaper{context, journals};
  Tables tables{context, growth, journals, free_lists, keys, reaper};
  Quotas quotas{context, counters, recount};
  Thresholds thresholds{context, quotas};
  Windows windows{context, quotas, thresholds};
  Allowances allowances{context, counters, quotas};
  Registry registry{context, growth, activity, quotas, windows, allowances};
  Adjustments adjustments{context, quotas, thresholds, windows, allowances};
  TrueUps true_ups{context, quotas, windows, allowances, registry, adjustments};
  Tenancy tenancy{context, quotas, thresholds, allowances, registry, true_ups};
  Alerts alerts{context, quotas};
  LostSettlements lost_settlements{context, quotas, reaper, keys, adjustments};
  Evictor evictor{context, journals, quotas, allowances, registry};
  Shares shares{context, quotas};
  WaitQueue waiters{context, journals, quotas, shares};
  Audit audit{context, journals, counters, quotas, recount};
  Applier applier{
      context,
      {activity, counters, allowances, recount, free_lists.slots, keys, reaper, windows, registry, shares}};
  Drain drain{context, journals, activity, counters, recount, keys, applier};
  WindowRewind window_rewind{context, quotas, windows};
  Sessions sessions{context, journals, drain, free_lists};

 private:
  void fill_new_segment();
  void restore_lost_records(std::uint64_t ledger_end_ms);
  void restore_record(std::uint32_t quota, std::uint64_t version, std::uint64_t owed, std::uint64_t as_of_ms);
  void expire_holds_past_allowances();
  void take_up_kept_segment();
  void publish_config();
  void follow_wall_clock();
  void answer_syncs();
  [[nodiscard]] bool is_sync_wanted() const;
  [[nodiscard]] bool is_pressed() const;
  bool work(std::uint64_t& drained_words);
  void chores();
  void review_changed_quotas();
  void review(std::uint32_t quota);
  [[nodiscard]] bool needs_reviews(std::uint32_t quota) const;
  void end_round();
  void show_life();
  void finish_outstanding();
  std::chrono::microseconds pace(std::uint64_t drained_words);

  std::vector<std::uint32_t> touched_;
  Every chores_{5};
  std::uint64_t last_work_us_ = 0;
  std::uint64_t sync_seen_ = 0;
  bool sync_draining_ = false;
  bool has_journal_ = false;
  bool stopping_ = false;
  bool reloading_ = false;  // rounds then only book, expire and turn windows
  bool has_weights_ = false;
  std::uint64_t last_round_us_ = 0;
  std::uint64_t nap_us_ = 0;
};

}  // namespace allot::engine
