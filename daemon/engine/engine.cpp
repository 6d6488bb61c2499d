// The engine's round.
#include "daemon/engine/engine.hpp"

#include "shm/ops/signals.hpp"

namespace allot::engine {
namespace {

constexpr std::uint64_t kShortestNapUs = 20;
constexpr std::uint64_t kLongestNapUs = 10'000;
constexpr std::uint64_t kAwaitedNapUs = 50;
// The disk ends this nap, and the doorbell does not.
constexpr std::uint64_t kDiskNapUs = 500;
// Enough for a frame to be worth its write, and a small part of the journal.
constexpr std::uint64_t kRoundsPerJournal = 12;

}  // namespace

std::chrono::microseconds Engine::round() {
  context.read_clock();
  bool progressed = context.recorder.poll(is_sync_wanted());
  context.segment.header->ledger_written.update(context.recorder.writer().written());
  show_life();
  const bool chores_due = !reloading_ && chores_.due(context.now);
  if (chores_due) follow_wall_clock();

  std::uint64_t drained_words = 0;
  const bool more = context.recorder.has_room() && work(drained_words);
  if (chores_due && context.recorder.has_room()) chores();
  const std::optional<std::uint64_t> waiters_again_us =
      stopping_ || reloading_ ? std::nullopt : waiters.run();
  const std::size_t blocks = context.segment.slot_pool.blocks.size() + context.segment.journals.size();
  end_round();
  progressed |= blocks != context.segment.slot_pool.blocks.size() + context.segment.journals.size();

  progressed |= context.recorder.poll();
  if (progressed || chores_due) {
    for (FreeList* free_list : {&free_lists.pages, &free_lists.slots}) progressed |= free_list->sweep();
  }
  if (progressed) shm::announce_progress(*context.segment.header);
  const std::chrono::microseconds nap = pace(drained_words);
  if (more || (context.recorder.is_building_checkpoint() && context.recorder.has_room())) return {};
  return std::min(nap, std::chrono::microseconds(std::min({waiters_again_us.value_or(kLongestNapUs),
                                                           allowances.again_in_us(), kLongestNapUs})));
}

// Returns whether there is more to do at once.
bool Engine::work(std::uint64_t& drained_words) {
  answer_syncs();
  // A sync is about to begin, and one write then costs less than several meanwhile.
  if (is_sync_wanted() && !is_pressed() && context.now.us < last_work_us_ + std::min(nap_us_, kDiskNapUs))
    return false;
  last_work_us_ = context.now.us;
  if (!reloading_) journals.run_due();
  const std::uint64_t drain_start_ms = context.now.ms;
  drained_words = drain.run();
  bool more = drain.behind();
  sessions.reclaim();
  if (!has_journal_ && !sessions.is_dead(shm::kDaemonJournal)) {
    reaper.take_journal();
    has_journal_ = true;
  }
  if (!more) windows.on_drained(drain_start_ms);
  more |= windows.run();
  if (!reloading_) more |= window_rewind.run();
  if (!stopping_) more |= reaper.run();
  if (!stopping_ && !reloading_) allowances.run();
  if (!reloading_) journals.run_due();
  activity.record_refusals(stopping_);
  review_changed_quotas();
  recount.run();
  return more;
}

void Engine::chores() {
  sessions.check();
  if (stopping_) return;
  keys.forget_old();
  tables.watch();
  reaper.check_bound_sessions();
  adjustments.expire_overrides();
  tenancy.run();
  shares.run();
  evictor.run();
  audit.run();
}

void Engine::review_changed_quotas() {
  context.recorder.take_touched(touched_);
  for (const std::uint32_t quota : touched_) review(quota);
  if (!reloading_) {
    for (const std::uint32_t quota : tenancy.take_refreshed()) {
      if (context.ledger_state.account(quota).is_open()) review(quota);
    }
    for (const std::uint32_t quota : quotas.take_spent_elsewhere()) alerts.look(quota);
    for (const std::uint32_t quota : activity.take_over_limit()) alerts.on_refusal(quota);
  }
  for (const std::uint32_t quota : recount.take_repaired()) {
    if (context.ledger_state.account(quota).is_open()) allowances.review(quota);
  }
}

void Engine::review(std::uint32_t quota) {
  adjustments.drop_foreign_usage(quota);
  allowances.review(quota);
  thresholds.look(quota);
  shares.on_activity(quota);
  if (!context.config->webhooks.empty() && !reloading_) alerts.look(quota);
  context.recorder.set_watched(quota, needs_reviews(quota));
  context.recorder.end_frame_if_large();
}

// Most quotas have no policy that follows their usage.
bool Engine::needs_reviews(std::uint32_t quota) const {
  const config::Rule* rule = quotas.rule(quota);
  return has_weights_ || (!context.config->webhooks.empty() && quotas.tenant_terms(quota).credit) ||
         context.ledger_state.allowance(quota) != nullptr ||
         (rule != nullptr && (!rule->soft_percents.empty() || rule->strict_step != 0 || rule->shards > 1 ||
                              rule->scope != config::Scope::host || !counters.shards_of(quota).empty()));
}

void Engine::answer_syncs() {
  shm::Header& header = *context.segment.header;
  const std::uint64_t requested = header.sync_requested.load();
  // One that is under way must end first in any case, and by then more may have been asked for.
  if (requested == sync_seen_ || sync_draining_ || context.recorder.writer().is_syncing()) return;
  sync_seen_ = requested;
  sync_draining_ = true;
  journals.after_drain([this, &header, requested] {
    sync_draining_ = false;
    // A journal that could not be read may have had this client's operations in it.
    if (context.damage.empty())
      context.recorder.after_sync([&header, requested] { shm::announce_sync(header, requested); });
  });
}

void Engine::end_round() {
  free_lists.slots.end_round();
  // A journal that was added after the others were revoked would take settlements that nobody books.
  if (!stopping_ || !shm::in_place(shm::Safeguard::retired_journals)) tables.grow();
  context.recorder.end_round(context.config->ledger);
}

void Engine::show_life() {
  shm::Header& header = *context.segment.header;
  const bool serving = !stopping_ && context.recorder.writer().health() == log::Health::ok;
  header.disk_full.update(context.recorder.writer().health() == log::Health::out_of_space ? 1 : 0);
  header.alive_until_ms.update(serving ? context.now.ms + shm::kLeaseMs : 0);
  if (!serving) return;
  header.heartbeat_ms.update(context.now.ms);
  header.wall_less_steady_ms.update(context.ledger_state.wall_less_steady_ms());
}

void Engine::follow_wall_clock() {
  constexpr std::int64_t kJitterMs = 2;
  const std::int64_t wall_ms = context.host.wall_ms();
  const std::uint64_t before_ms = context.now.ms;
  context.read_clock();
  const std::int64_t difference = wall_ms - static_cast<std::int64_t>(context.now.ms);
  // A pause between the readings would look like a step.
  if (context.now.ms - before_ms > 1 ||
      std::abs(difference - context.ledger_state.wall_less_steady_ms()) <= kJitterMs)
    return;
  constexpr std::int64_t kLongStepMs = 10'000;
  if (difference < context.ledger_state.wall_less_steady_ms() - kLongStepMs) window_rewind.on_step_back();
  context.recorder.record(ledger::ClockSet{difference});
}

// Sleeps about as long as it takes the clients to fill a round, so the daemon's cost follows their load.
std::chrono::microseconds Engine::pace(std::uint64_t drained_words) {
  const std::uint64_t elapsed_us = context.now.us - std::exchange(last_round_us_, context.now.us);
  const std::uint64_t to_fill_us = std::min(elapsed_us, kLongestNapUs) *
                                   (context.segment.pages.size() * shm::kPageWords / kRoundsPerJournal) /
                                   std::max<std::uint64_t>(drained_words, 1);
  nap_us_ = std::clamp(std::min(to_fill_us, 2 * nap_us_), kShortestNapUs, kLongestNapUs);
  if (context.recorder.writer().health() != log::Health::ok) return std::chrono::microseconds(nap_us_);
  if (awaits_disk() && !is_pressed()) return std::chrono::microseconds(std::min(nap_us_, kDiskNapUs));
  const bool is_awaited = is_pressed() || is_sync_wanted() || context.recorder.awaited();
  return std::chrono::microseconds(is_awaited ? std::min(nap_us_, kAwaitedNapUs) : nap_us_);
}

// Whether somebody waits for more than the disk.
bool Engine::is_pressed() const {
  return settling() || sync_draining_ || context.segment.header->client_asleep.peek() != 0;
}

bool Engine::is_sync_wanted() const { return context.segment.header->sync_requested.peek() != sync_seen_; }

bool Engine::awaits_disk() const {
  return context.recorder.writer().busy() && (context.recorder.awaited() || is_sync_wanted());
}

void Engine::after_effect(Recorder::Callback callback) {
  recount.after_repair([this, callback = std::move(callback)] { context.recorder.after_sync(callback); });
}

}  // namespace allot::engine
