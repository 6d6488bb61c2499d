#include "daemon/engine/changes/adjustments.hpp"

#include "shm/ops/step.hpp"

namespace allot::engine {

void Adjustments::adjust(const ledger::Adjusted& change, Levels levels) {
  const shm::Item item = quotas_.item(change.quota, 0);
  windows_.before_commit(item, context_.now.ms);
  for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
    if (levels == Levels::own && quota != change.quota) return;
    // A lent rate is counted as a capacity, and is a rate all the same.
    const bool is_rate = quotas_.rule(quota)->rate.units != 0;
    if (is_rate && (change.change <= 0 || change.cause != ledger::AdjustmentCause::ingest)) return;
    if (kind == shm::Kind::rate) {
      draw(quota, change.change);
      thresholds_.on_draw(quota, change.change);
    }
    if (kind != shm::Kind::capacity) return;
    thresholds_.look(quota);
    ledger::Adjusted event = change;
    event.quota = quota;
    if (change.cause == ledger::AdjustmentCause::ingest && quotas_.rule(quota)->is_budget())
      event.cause = ledger::AdjustmentCause::cost;
    event.change =
        std::max(change.change, -static_cast<std::int64_t>(context_.ledger_state.account(quota).committed));
    context_.recorder.record(event);
    thresholds_.look(quota);
    if (event.change > 0) allowances_.on_charge(quota, event.change);
    if (event.change < 0) allowances_.on_free(quota, -event.change);
    quotas_.counter_must_follow(quota);
  });
}

void Adjustments::lapse_up_to(std::uint32_t quota, std::uint64_t lapsed, std::uint64_t kept) {
  windows_.turn_if_ended(quota, context_.now.ms);
  const ledger::Account& account = context_.ledger_state.account(quota);
  windows_.lapse(quota,
                 std::min(saturating_sub(lapsed, account.lapsed), saturating_sub(account.committed, kept)));
}

Adjustments::Freed Adjustments::free(std::uint32_t quota, std::uint64_t amount, std::string_view key,
                                     const std::string& actor) {
  const ledger::LedgerState& ledger_state = context_.ledger_state;
  const shm::Hasher& hasher = context_.segment.hasher;
  const shm::Digest digest = hasher.key(hasher.name(ledger_state.account(quota).name), key);
  const ledger::FreeKeyUsed use{ledger::Hash{digest.low}, ledger::Hash{digest.high}, amount, context_.now.ms};
  if (!key.empty()) {
    if (const std::optional<std::uint64_t> earlier = ledger_state.freed_under({use.low, use.high})) {
      return *earlier == amount ? Freed::replayed : Freed::key_conflict;
    }
    if (ledger_state.free_keys().size() >= context_.config->keys.capacity) return Freed::keys_full;
  }
  // The whole path, or a late commit would use the guarantee of a new window and the parent's old one.
  windows_.before_commit(quotas_.item(quota, 0), context_.now.ms);
  if (quotas_.rule(quota)->rate.units != 0 || amount > own_usage(quota)) return Freed::exceeds_usage;
  if (!key.empty()) context_.recorder.record(use);
  adjust({.quota = quota,
          .change = -static_cast<std::int64_t>(amount),
          .cause = ledger::AdjustmentCause::free,
          .actor = actor});
  return Freed::done;
}

std::uint64_t Adjustments::own_usage(std::uint32_t quota) const {
  const std::vector<ledger::Account>& accounts = context_.ledger_state.accounts();
  const ledger::Account& pool = accounts[quota];
  if (pool.children == 0) return pool.committed;
  const auto keeps_usage = [&](std::uint32_t level) {
    return quotas_.kind(level) == shm::Kind::capacity && quotas_.rule(level)->rate.units == 0;
  };
  const std::optional<config::Window>& window = quotas_.rule(quota)->window;
  const std::int64_t now_wall_ms = context_.wall(context_.now.ms);
  const std::int64_t start_wall_ms = window ? window->start_of(now_wall_ms) : INT64_MIN;
  std::uint64_t own = pool.committed;
  for (std::uint32_t level = 0; level < accounts.size() && own != 0; ++level) {
    const ledger::Account& below = accounts[level];
    if (below.depth <= pool.depth || below.committed == 0 || !keeps_usage(level)) continue;
    // Its window is about to turn, or all of its usage is older than the pool's window.
    if ((below.window_end_wall_ms != 0 && below.window_end_wall_ms <= now_wall_ms) ||
        context_.wall(below.updated_ms) < start_wall_ms)
      continue;
    std::uint32_t above = below.parent;
    while (accounts[above].depth > pool.depth && !keeps_usage(above)) above = accounts[above].parent;
    if (above == quota) own -= std::min(own, below.committed);
  }
  return own;
}

void Adjustments::charge_late(const ledger::Charged& charge) {
  for (const ledger::RecordedItem& booked : charge.items) {
    const shm::Item item = shared(booked);
    windows_.before_commit(item, context_.now.ms);
    for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
      if (kind == shm::Kind::rate) draw(quota, item.amount);
      if (kind != shm::Kind::capacity) return;
      allowances_.on_charge(quota, item.amount);
      quotas_.counter_must_follow(quota);
    });
  }
  context_.recorder.record(charge);
}

void Adjustments::draw(std::uint32_t quota, std::uint64_t amount) const {
  shm::overdraw_bucket(context_.segment.records[quota], std::min(amount, shm::kMaxAmount), context_.now);
}

void Adjustments::record_override(LimitChange change) {
  const ledger::LimitSet& set = change.set;
  const std::shared_ptr<const config::Rule> rule = context_.rule_for(set.name);
  if (set.limit && rule && rule->kind == config::QuotaKind::rate) {
    for (const ledger::Override& older : context_.ledger_state.overrides_of(set.name)) {
      if (change.rate.units == 0 && (older.until_ms == set.until_ms || older.outlasts(set.until_ms)))
        change.rate = {older.rate_units, older.rate_period_ms};
    }
  }
  if (change.rate.units == 0) return context_.recorder.record(set);
  context_.recorder.record(ledger::RateSet{set, change.rate.units, change.rate.period_ms});
}

void Adjustments::set_limits(std::span<const LimitChange> changes) {
  const std::string& name = changes.front().set.name;
  const std::optional<std::uint32_t> quota = context_.ledger_state.find(name);
  if (quota) thresholds_.look(*quota);
  for (const LimitChange& change : changes) record_override(change);
  next_expiry_ms_ = 0;
  if (!quota) return;
  quotas_.resolve(*quota);
  quotas_.record_refill(*quota);
  thresholds_.look(*quota);
  allowances_.review(*quota);
  quotas_.publish(*quota);
  allowances_.nudge(name);
}

void Adjustments::expire_overrides() {
  if (context_.now.ms < next_expiry_ms_) return;
  std::uint64_t next_ms = UINT64_MAX;
  std::vector<std::string> expired;
  for (const auto& [name, set] : context_.ledger_state.overrides()) {
    if (set.until_ms > context_.now.ms) {
      next_ms = std::min(next_ms, set.until_ms);
    } else if (set.until_ms != 0) {
      expired.push_back(name);
    }
  }
  next_expiry_ms_ = next_ms;
  for (const std::string& name : expired) {
    set_limit({.name = name, .until_ms = context_.now.ms, .actor = "allotd", .reason = "expired"});
    context_.recorder.end_frame_if_large();
  }
}

void Adjustments::drop_foreign_usage(std::uint32_t quota) {
  const std::uint64_t committed = context_.ledger_state.account(quota).committed;
  if (committed == 0 || quotas_.kind(quota) == shm::Kind::capacity || quotas_.kind(quota) == shm::Kind::none)
    return;
  context_.recorder.record(
      ledger::Adjusted{quota, -static_cast<std::int64_t>(committed), ledger::AdjustmentCause::reload});
  quotas_.counter_must_follow(quota);
}

}  // namespace allot::engine
