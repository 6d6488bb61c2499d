#include "daemon/engine/adjustments.hpp"

#include "shm/step.hpp"

namespace allot::engine {

void Adjustments::adjust(const ledger::Adjusted& change) {
  const shm::Item item = quotas_.item(change.quota, 0);
  windows_.before_commit(item, context_.now.ms);
  for_each_level(context_.books, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
    if (change.cause == ledger::Cause::ingest && quota != change.quota) return;
    // A lent rate is counted as a capacity, and is a rate all the same.
    const bool is_rate = quotas_.rule(quota)->rate.units != 0;
    if (is_rate && (change.change <= 0 || change.cause != ledger::Cause::ingest)) return;
    if (kind == shm::Kind::rate) draw(quota, change.change);
    if (kind != shm::Kind::capacity) return;
    ledger::Adjusted event = change;
    event.quota = quota;
    event.change =
        std::max(change.change, -static_cast<std::int64_t>(context_.books.account(quota).committed));
    context_.recorder.record(event);
    if (event.change > 0) loans_.on_charge(quota, event.change);
    if (event.change < 0) loans_.on_free(quota);
    quotas_.counter_must_follow(quota);
  });
}

Adjustments::Freed Adjustments::free(std::uint32_t quota, std::uint64_t amount, std::string_view key,
                                     const std::string& actor) {
  const ledger::Books& books = context_.books;
  const shm::Hasher& hasher = context_.segment.hasher;
  const shm::Digest digest = hasher.key(hasher.name(books.account(quota).name), key);
  const ledger::FreeKeyUsed use{ledger::Hash{digest.low}, ledger::Hash{digest.high}, amount, context_.now.ms};
  if (!key.empty()) {
    if (const std::optional<std::uint64_t> earlier = books.freed_under({use.low, use.high})) {
      return *earlier == amount ? Freed::replayed : Freed::key_conflict;
    }
    if (books.free_keys().size() >= context_.config->keys.capacity) return Freed::keys_full;
  }
  // The whole path, or a late commit would use the guarantee of a new window and the parent's old one.
  windows_.before_commit(quotas_.item(quota, 0), context_.now.ms);
  if (amount > books.account(quota).committed || quotas_.rule(quota)->rate.units != 0)
    return Freed::exceeds_usage;
  if (!key.empty()) context_.recorder.record(use);
  adjust({.quota = quota,
          .change = -static_cast<std::int64_t>(amount),
          .cause = ledger::Cause::free,
          .actor = actor});
  return Freed::done;
}

void Adjustments::charge_late(const ledger::Charged& charge) {
  for (const ledger::Item& booked : charge.items) {
    const shm::Item item{booked.quota, {booked.shape}, booked.amount};
    windows_.before_commit(item, context_.now.ms);
    for_each_level(context_.books, item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
      if (kind == shm::Kind::rate) draw(quota, item.amount);
      if (kind != shm::Kind::capacity) return;
      loans_.on_charge(quota, item.amount);
      quotas_.counter_must_follow(quota);
    });
  }
  context_.recorder.record(charge);
}

void Adjustments::draw(std::uint32_t quota, std::uint64_t amount) const {
  shm::overdraw_bucket(context_.segment.records[quota], std::min(amount, shm::kMaxAmount), context_.now);
}

void Adjustments::set_limit(const ledger::LimitSet& change) {
  context_.recorder.record(change);
  next_expiry_ms_ = 0;
  if (const std::optional<std::uint32_t> quota = context_.books.find(change.name)) {
    headroom_.review(*quota);
    quotas_.publish(*quota);
    loans_.nudge(change.name);
  }
}

void Adjustments::expire_overrides() {
  if (context_.now.ms < next_expiry_ms_) return;
  std::uint64_t next_ms = UINT64_MAX;
  std::vector<std::string> expired;
  for (const auto& [name, set] : context_.books.overrides()) {
    if (set.until_ms > context_.now.ms) {
      next_ms = std::min(next_ms, set.until_ms);
    } else if (set.until_ms != 0) {
      expired.push_back(name);
    }
  }
  for (const std::string& name : expired) set_limit({.name = name, .actor = "allotd", .reason = "expired"});
  next_expiry_ms_ = next_ms;
}

void Adjustments::drop_foreign_usage(std::uint32_t quota) {
  const std::uint64_t committed = context_.books.account(quota).committed;
  if (committed == 0 || quotas_.kind(quota) == shm::Kind::capacity || quotas_.kind(quota) == shm::Kind::none)
    return;
  context_.recorder.record(
      ledger::Adjusted{quota, -static_cast<std::int64_t>(committed), ledger::Cause::reload});
  quotas_.counter_must_follow(quota);
}

}  // namespace allot::engine
