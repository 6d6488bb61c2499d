// A quota with an allowance grants only up to a ceiling, which its lender raises ahead of demand. A strict
// quota's lender is the disk: a sync is the grant. A limit that domains or hosts share is lent by the host or
// by etcd, in answer to reports, and is given back when it is idle or others wait.
//
// Amounts are running totals, as in lending::Report. The floor is the ledger's ceiling in those terms.
//
// With any lender, all that lay under the ceiling counts as committed when a segment is lost, and:
// 1. Clients see a ceiling no higher than the floor that a power loss would leave in the ledger: a higher one
//    is published after its sync, and a lower one is recorded after it is published.
//
// With the host or etcd:
// 2. The floor rises only by a grant, by `borrow` while cut off, or by a charge that no ceiling could refuse.
// 3. A lower floor is fenced in the segment and durable in the ledger before the lender hears of it.
// 4. No commit is booked above the floor, whatever a client writes in the segment. The exception is what was
//    under way when a config changed the quotas, or their scope, mode or overrun.
// 5. The ceiling leaves out any charge that the counter does not have yet.
#pragma once

#include "daemon/engine/allowance/shards.hpp"
#include "daemon/engine/policy/windows.hpp"

namespace allot::engine {

class Allowances {
 public:
  struct Row {
    std::string quota;
    std::uint64_t allowance;  // these two are of the present window
    std::uint64_t spent;
    std::uint64_t debt;
    bool cut_off;
  };

  Allowances(Context& context, Counters& counters, Quotas& quotas)
      : context_(context), counters_(counters), quotas_(quotas) {}

  // Whether its lender is the host or etcd.
  [[nodiscard]] bool lends(std::uint32_t quota) const {
    return quotas_.rule(quota) != nullptr && quotas_.rule(quota)->scope != config::Scope::host;
  }
  [[nodiscard]] bool any() const { return !allowances_.empty(); }
  // After any change to the quota. `wanted` is the amount of a reserve that waits for room.
  void review(std::uint32_t quota, std::uint64_t wanted = 0);
  // At a start, when all that the ledger state says is durable.
  void publish_recovered(std::uint32_t quota);
  void charge_for_lost_segment(Windows& windows);
  // For a quota that is no longer lent, or is about to be evicted. It tries once to give the allowance back.
  void close(std::uint32_t quota);
  // Before the daemon stops. Each allowance keeps only what is spent, held or guaranteed, and says so in one
  // last report; `done` runs once all are answered or have failed. One that is cut off keeps its allowance.
  void hand_back(Recorder::Callback done);
  void run();
  [[nodiscard]] std::uint64_t again_in_us() const {
    return due_.empty()
               ? UINT64_MAX
               : std::max<std::uint64_t>(saturating_sub(due_.begin()->first, context_.now.ms), 1) * 1000;
  }

  // Before a commit is booked. False if no honest client could have made it.
  bool admit_commit(const shm::Item& item, std::uint64_t used);
  // Before a config is published. If its rules are new, it blocks until the ledger says so. Throws what
  // Recorder::flush throws.
  void before_config(const config::Config& config);
  // Once a config is published. If its rules are new, commits are taken on trust until the operations that
  // are open have been drained, and the number that this returns is handed back.
  std::optional<std::uint64_t> allow_for_old_rules();
  void on_old_rules_drained(std::uint64_t change);
  // When the daemon books usage at this level, or takes it away.
  void on_charge(std::uint32_t quota, std::uint64_t amount);
  void on_free(std::uint32_t quota, std::uint64_t amount);
  // Whether the lender needs to hear no more of it.
  [[nodiscard]] bool is_settled(std::uint32_t quota) const;

  void on_answer(std::uint64_t ticket, const std::optional<lending::LenderGrant>& grant);
  // Reports the quota, and calls back once its lender has answered, however long that takes. It calls back
  // at once if the quota is not lent, and never if the engine ends first.
  void after_report(std::string_view name, Recorder::Callback done);
  void nudge(std::string_view name);
  void nudge_all();
  // Another host may true up this budget, and its pool is right only once it also has what was spent here.
  void expect_true_up(std::uint32_t quota);
  // What other billing hosts have booked for a budget that is billed here, as its pool last said. If that is
  // not known, it asks, and the answer awaits a review.
  const lending::BookedTrueUps* others_true_ups(std::uint32_t quota);
  // Once no other host can still be booking them.
  void forget_others_true_ups();
  // Reports have the budget's refund only from the first call on, since one from before this daemon started
  // may be older than another billing host's.
  void on_refund(std::uint32_t quota, bool has_changed);
  // No report is made while `book` runs, or the pool could have a charge without the true-up that it is for.
  void report_atomically(std::uint32_t quota, const std::function<void()>& book);

  // What each allowance would report now, asking for nothing. The ledger may not have synced it yet.
  [[nodiscard]] std::vector<lending::Report> reports() const;
  [[nodiscard]] std::vector<Row> rows() const;

 private:
  struct Allowance {
    std::uint64_t number = 0;  // tells it from this record's other allowances
    std::uint32_t serial = 0;
    std::uint64_t target = 0;     // the ceiling that clients should see
    std::uint64_t recorded = 0;   // as much of that as the ledger has been asked to sync
    std::uint64_t durable = 0;    // and as it has
    bool counted = false;         // the counter has followed the ledger state since the allowance was opened
    std::uint64_t uncounted = 0;  // charged since then, and not in the counter yet
    std::uint64_t step = 0;       // the room that it would like to have ahead
    std::uint64_t need = 0;
    std::uint64_t refused_need = 0;  // keeps this host's place at the lender while threads wait here
    std::uint64_t wanted_ms = 0;     // when a client last asked
    std::uint64_t granted_room = 0;
    std::uint64_t peak = 0;       // the most that was spent before a free, since the last report
    std::uint64_t told_peak = 0;  // and in reports that have had no answer
    std::uint64_t demand_ms = 0;  // when a client last spent or asked
    unsigned unsynced = 0;
    bool urgent = true;
    bool left_waiting = false;    // the last answer did not meet the need
    bool recalled = false;        // it asked for some of the allowance back
    bool told_last = false;       // it has sent the report that hands its allowance back
    bool recounted_last = false;  // once before that, so that stopping ends
    std::uint64_t ticket = 0;     // of the report that is under way
    std::uint64_t asked_ms = 0;
    std::uint64_t answered_ms = 0;
    std::optional<std::uint64_t> silent_since_ms;
    std::uint64_t due_ms = 0;
    std::uint64_t told_spent = 0;
    std::uint64_t told_lapsed = 0;
    std::uint64_t told_used = 0;
    std::uint64_t told_floor = 0;
    std::uint64_t told_earlier = 0;
    std::int64_t told_window_end_wall_ms = 0;
    config::Scope told_scope = config::Scope::host;
    lending::Terms told_terms;
    lending::Priority told_priority = lending::Priority::awaited;
    std::optional<lending::BookedTrueUps> others_true_ups;
    bool awaits_true_ups = false;
    bool expects_true_up = false;
    bool reports_refund = false;
    bool is_booking_true_up = false;
    std::vector<Recorder::Callback> after_next_report;
    std::vector<Recorder::Callback> after_answer;
  };

  void review_strict(std::uint32_t quota, std::uint64_t wanted);
  void publish_ceiling(std::uint32_t quota, std::uint64_t ceiling);

  // In ceilings.cpp and charges.cpp: what the segment and the ledger say.
  void publish_lent(std::uint32_t quota);
  Allowance& open(std::uint32_t quota);
  // Until that is done it grants nothing, and gives nothing back.
  void recount(std::uint32_t quota, Allowance& state);
  Allowance* find(std::uint32_t quota);
  [[nodiscard]] std::uint64_t earlier(std::uint32_t quota) const;
  [[nodiscard]] std::uint64_t floor(std::uint32_t quota) const;
  [[nodiscard]] std::uint64_t used(std::uint32_t quota) const;
  // The floor that could be reported now.
  [[nodiscard]] std::uint64_t lowest_floor(std::uint32_t quota, const Allowance& state) const;
  // The callback does nothing if the allowance has closed by then.
  Recorder::Callback while_open(std::uint32_t quota, const Allowance& state,
                                std::function<void(Allowance&)> callback);
  void move_ceiling(std::uint32_t quota, Allowance& state);
  void record(std::uint32_t quota, Allowance& state, const ledger::Event& event);
  void raise_floor(std::uint32_t quota, std::uint64_t amount);
  void take_grant(std::uint32_t quota, Allowance& state, const lending::LenderGrant& grant);
  void take_thresholds(std::uint32_t quota, Allowance& state, const lending::LenderGrant& grant);
  void take_silence(std::uint32_t quota, Allowance& state);

  // In true_up_reports.cpp.
  [[nodiscard]] std::optional<lending::BookedTrueUps> own_true_ups(std::uint32_t quota) const;
  void take_true_ups(std::uint32_t quota, Allowance& state, const lending::LenderGrant& grant);
  void forget_own_true_ups(std::uint32_t quota, Allowance& state);

  // In reports.cpp.
  void review_lent(std::uint32_t quota, std::uint64_t wanted);
  [[nodiscard]] lending::Report report(std::uint32_t quota, std::uint64_t floor) const;
  [[nodiscard]] bool own_limits_refuse(std::uint32_t quota, std::uint64_t amount) const;
  static lending::Priority priority_of(const Allowance& state);
  static bool has_news(const Allowance& state, const lending::Report& now);
  [[nodiscard]] bool news_matters(std::uint32_t quota, const Allowance& state,
                                  const lending::Report& now) const;
  [[nodiscard]] std::uint64_t standing_step(std::uint32_t quota, const Allowance& state) const;
  [[nodiscard]] std::optional<std::uint64_t> report_due_ms(std::uint32_t quota, const Allowance& state) const;
  void attend(std::uint32_t quota, Allowance& state);
  void wind_down(std::uint32_t quota, Allowance& state);
  void ask(std::uint32_t quota, Allowance& state);
  std::uint64_t next_ticket();

  Context& context_;
  Counters& counters_;
  Quotas& quotas_;
  Shards shards_{context_, counters_, quotas_};
  absl::flat_hash_map<std::uint32_t, unsigned> raising_;  // by strict quota: the syncs that it awaits
  std::map<std::uint32_t, Allowance> allowances_;
  std::set<std::pair<std::uint64_t, std::uint32_t>> due_;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> under_way_;
  std::uint64_t last_ticket_ = 0;
  std::uint64_t opened_ = 0;
  std::uint64_t rule_changes_ = 0;
  bool trusting_ = false;
  Recorder::Callback on_handed_back_;  // set for good by `hand_back`
  std::set<std::uint32_t> handing_back_;
};

}  // namespace allot::engine
