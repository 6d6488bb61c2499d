// How the engine starts, takes a new config, and stops.
#include <cmath>

#include "daemon/engine/changes/budget_name.hpp"
#include "daemon/engine/engine.hpp"
#include "daemon/engine/recovery/takeover.hpp"
#include "shm/ops/signals.hpp"

namespace allot::engine {
namespace {

// Steady time goes on from where the ledger left it, by as much as the wall clock has. It never goes back,
// and it skips as much as a client's coarse clock can lag, so that no id of the last segment is made again.
std::int64_t clock_offset_for(Engine::Start start, const Recorder& recorder, Host& host) {
  if (start == Engine::Start::kept_segment) return recorder.ledger_state().segment()->clock_offset_ns;
  constexpr std::int64_t kLongestTickMs = 10;
  const std::int64_t steady_ms = std::max(host.wall_ms() - recorder.ledger_state().wall_less_steady_ms(),
                                          static_cast<std::int64_t>(recorder.time_ms()) + kLongestTickMs + 1);
  return steady_ms * 1'000'000 - host.monotonic_ns();
}

}  // namespace

Engine::Engine(const shm::Segment& segment, Backing& backing, Start start, Recorder& recorder, Host& host,
               Tally& tally, std::shared_ptr<const config::Config> config)
    : context{segment,
              recorder,
              recorder.ledger_state(),
              host,
              tally,
              std::move(config),
              clock_offset_for(start, recorder, host)},
      growth(context, backing, start == Start::kept_segment) {
  context.read_clock();
  if (const auto problem = registry.lack_of_records(*context.config)) throw std::runtime_error(*problem);
  if (const auto problem = tenancy.objection_to(*context.config)) throw std::runtime_error(*problem);
  registry.resolve_all(context.config);
  if (start == Start::new_segment) {
    fill_new_segment();
  } else {
    take_up_kept_segment();
  }
  allowances.before_config(*context.config);
  follow_wall_clock();
  const std::vector<std::uint32_t> order = quotas.by_depth();
  for (const std::uint32_t quota : order) {
    allowances.publish_recovered(quota);
    quotas.set_stage(quota, Quotas::Stage::published);
    // The last daemon may have died between storing a stricter rule and its fence.
    if (start == Start::kept_segment && shm::in_place(shm::Safeguard::restart_fence))
      quotas.fence_path(quota);
  }
  // Children first, as within one recount.
  for (auto quota = order.rbegin(); quota != order.rend(); ++quota)
    recount.request(*quota, Recount::Why::suspicion);
  publish_config();
  sessions.on_death(shm::kDaemonJournal);
  tables.grow();
  recorder.flush();
  for (FreeList* free_list : {&free_lists.pages, &free_lists.slots}) free_list->sweep_all();
}

void Engine::fill_new_segment() {
  const ledger::LedgerState& ledger_state = context.ledger_state;
  const shm::Segment& segment = context.segment;
  const bool was_lost = ledger_state.segment() && !ledger_state.retirement();
  const std::uint64_t ledger_end_ms = context.recorder.frame_time_ms();
  if (was_lost) {
    if (!context.config->domain.empty()) expire_holds_past_allowances();
    allowances.charge_for_lost_segment(windows);
    registry.raise_version_floor(audit.version_ceiling());
    lost_settlements.note_lost_segment();
  }
  if (was_lost) {
    restore_lost_records(ledger_end_ms);
  } else {
    for (const ledger::RecordSaved& saved : ledger_state.saved_records()) {
      if (ledger_state.account(saved.quota).is_open())
        restore_record(saved.quota, saved.version, saved.bucket_owed, ledger_state.retirement()->time_ms);
    }
  }
  reaper.restore();
  keys.restore();
  const shm::Identity& identity = segment.identity;
  segment.header->identity = identity;
  segment.header->clock_offset_ns.store(context.clock_offset_ns);
  context.recorder.record(ledger::SegmentStarted{
      ledger::Hash{identity.segment_id}, ledger::Hash{identity.seed.low}, ledger::Hash{identity.seed.high},
      identity.geometry.quotas, identity.geometry.slot_blocks * shm::kBlockSize, identity.geometry.key_chunks,
      identity.geometry.journals, identity.geometry.journal_pages, context.clock_offset_ns});
  audit.cover_version(registry.version_floor());
}

// A bucket resumes from the ledger. The holds that stand have drawn from it too, which the ledger state sees
// only later.
void Engine::restore_lost_records(std::uint64_t ledger_end_ms) {
  const ledger::LedgerState& ledger_state = context.ledger_state;
  absl::flat_hash_map<std::uint32_t, std::uint64_t> held;
  for (std::uint32_t slot = 0; slot < ledger_state.slots_seen(); ++slot) {
    if (ledger_state.hold(slot) == nullptr) continue;
    for (const ledger::RecordedItem& item : ledger_state.hold(slot)->items) {
      for_each_level(ledger_state, shared(item), [&](std::uint32_t quota, unsigned, shm::Kind kind) {
        if (kind == shm::Kind::rate) held[quota] += item.amount;
      });
    }
  }
  for (const std::uint32_t quota : quotas.by_depth()) {
    std::uint64_t owed = 0;
    if (quotas.kind(quota) == shm::Kind::rate) {
      const auto spent = static_cast<std::uint64_t>(
          std::ceil(std::min<double>(ledger_state.account(quota).owed_at(ledger_end_ms), shm::kMaxAmount)));
      // Events of version 1 say nothing of buckets, so those are taken to have been empty.
      const std::uint64_t drawn = ledger_state.refill(quota).units == 0 ? UINT64_MAX : spent + held[quota];
      owed = std::min(drawn, std::max(spent, quotas.limit(quota)));
    }
    restore_record(quota, registry.version_floor(), owed, ledger_end_ms);
  }
}

void Engine::restore_record(std::uint32_t quota, std::uint64_t version, std::uint64_t owed,
                            std::uint64_t as_of_ms) {
  if (quotas.kind(quota) != shm::Kind::rate) return quotas.reset_record(quota, version, 0);
  const config::RateRule& rate = quotas.rule(quota)->rate;
  const shm::u128 refilled =
      shm::u128{saturating_sub(context.now.ms, as_of_ms)} * rate.units / rate.period_ms;
  owed = std::min(owed, shm::kMaxAmount);
  owed -= static_cast<std::uint64_t>(std::min<shm::u128>(owed, refilled));
  // The ledger state has not followed this bucket so far, and must know it from here on.
  if (context.ledger_state.refill(quota).units == 0)
    context.recorder.record(ledger::BucketRestored{quota, owed});
  quotas.reset_record(quota, version, owed);
}

// A hold is booked unchecked, since the release that made room for it may still be in another journal. One
// that a domain has forged must not outlast the segment, and be charged to a pool that others share.
void Engine::expire_holds_past_allowances() {
  for (std::uint32_t slot = 0; slot < context.ledger_state.slots_seen(); ++slot) {
    const ledger::LiveHold* hold = context.ledger_state.hold(slot);
    if (hold == nullptr) continue;
    bool fits = true;
    for (const ledger::RecordedItem& item : hold->items) {
      for_each_level(context.ledger_state, shared(item), [&](std::uint32_t quota, unsigned, shm::Kind) {
        const ledger::Account& account = context.ledger_state.account(quota);
        fits &= context.ledger_state.allowance(quota) == nullptr || !allowances.lends(quota) ||
                quotas.rule(quota)->shadow || account.used() <= account.ceiling;
      });
    }
    if (fits) continue;
    reaper.on_settlement(*hold);
    context.recorder.record_frequent(ledger::Ended{slot, ledger::SettlementKind::expired, context.now.ms});
    free_lists.slots.let_go(slot);
  }
}

void Engine::take_up_kept_segment() {
  context.segment.header->alive_until_ms.store(0);
  keys.take_up();
  counters.take_up();
  quotas.clear_strangers();
  sync_seen_ = context.segment.header->sync_done.load();
}

void Engine::publish_config() {
  has_weights_ = std::ranges::any_of(context.config->rules.all(),
                                     [](const auto& rule) { return rule->weight || rule->priority; });
  const std::optional<std::uint64_t> change = allowances.allow_for_old_rules();
  record_budget_name(context, quotas, registry);
  registry.apply_config();
  for (const std::uint32_t quota : quotas.by_depth()) {
    review(quota);
    context.keep_up();
  }
  if (change) journals.after_drain([this, change] { allowances.on_old_rules_drained(*change); });
  // Tells clients that names which were unknown may be known now.
  context.recorder.after_write([this] { context.segment.header->config_version.add(1); });
}

std::optional<std::string> Engine::reload(std::shared_ptr<const config::Config> config) {
  if (auto problem = registry.lack_of_records(*config)) return problem;
  try {
    allowances.before_config(*config);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  reloading_ = true;
  // Or clients' new names could take the records that were counted on for the renamed budgets.
  if (!renames_budget(context, *config)) context.between_steps = [this] { round(); };
  registry.resolve_all(std::move(config));
  publish_config();
  context.between_steps = nullptr;
  reloading_ = false;
  return std::nullopt;
}

void Engine::pause() {
  stopping_ = true;
  finish_outstanding();
}

void Engine::retire() {
  stopping_ = true;
  shm::Header& header = *context.segment.header;
  header.retired.store(1);
  show_life();
  for (shm::Journal& journal : context.segment.journals) journal.revoked.exchange(shm::kRevokedForGood);
  finish_outstanding();
  // A settlement may have checked `revoked` before its entry could be seen. Now it has either landed or will
  // fail.
  for (std::uint32_t slot = 0; slot < context.ledger_state.slots_seen(); ++slot) {
    const ledger::LiveHold* hold = context.ledger_state.hold(slot);
    if (hold != nullptr && shm::in_place(shm::Safeguard::retirement_fence))
      fence_slot(context, slot, hold->generation);
  }
  finish_outstanding();

  // After damage something may be missing from the ledger state, so the segment is left to count as lost.
  if (!context.damage.empty()) return;
  for (const std::uint32_t quota : quotas.by_depth()) {
    const shm::Record& record = context.segment.records[quota];
    const std::uint64_t owed =
        quotas.kind(quota) == shm::Kind::rate ? shm::bucket_standing(record, context.now).committed : 0;
    context.recorder.record(ledger::RecordSaved{quota, record.version(), owed});
    context.recorder.end_frame_if_large();
  }
  context.recorder.record(ledger::SegmentRetired{context.now.ms});
  context.recorder.flush();
  shm::announce_sync(header, UINT64_MAX);
  shm::announce_progress(header);
}

void Engine::finish_outstanding() {
  bool drained = false;
  journals.after_drain([&drained] { drained = true; });
  while (!drained || journals.awaited() || recount.busy() || context.recorder.awaited()) {
    for (std::uint32_t journal = 0, used = journals.used(); journal < used; ++journal) drain.abandon(journal);
    round();
    context.recorder.flush();
  }
}

}  // namespace allot::engine
