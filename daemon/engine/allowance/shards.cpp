#include "daemon/engine/allowance/shards.hpp"

namespace allot::engine {

void Shards::review(std::uint32_t quota, bool gather) {
  constexpr std::uint64_t kStaysGatheredMs = 100;
  const auto shards = counters_.shards_of(quota);
  const config::Rule* rule = quotas_.rule(quota);
  if (shards.empty() || rule == nullptr) return;
  std::uint64_t& gathered_until_ms = gathered_until_ms_[quota];
  if (gather) gathered_until_ms = context_.now.ms + kStaysGatheredMs;

  const ledger::Account& account = context_.ledger_state.account(quota);
  const shm::LevelUsage usage = counters_.read_all(quota);
  const std::uint64_t limit = quotas_.limit(quota);
  const std::uint64_t spare =
      saturating_sub(limit, std::max(account.committed, usage.committed) + usage.reserved);
  const bool spreads =
      rule->shards > 1 && rule->scope == config::Scope::host && context_.now.ms >= gathered_until_ms;
  // Half stays at home, for the reserve that is larger than a slice.
  const std::uint64_t slice = spreads ? spare / (2 * shards.size()) : 0;

  for (const std::uint32_t shard : shards) {
    const std::uint64_t used = counters_.read(shard).used();
    std::uint64_t& allowance = counters_.allowance(shard);
    allowance = slice == 0 ? 0 : allowance > used + slice + slice / 2 ? used + slice : allowance;
    counters_.record(shard).limit.update(used + spare);
  }
  quotas_.publish(quota);

  std::uint64_t claims = 0;
  std::uint64_t raised_claims = 0;
  std::array<std::uint64_t, 256> raised{};
  for (const std::uint32_t shard : shards) {
    const std::uint64_t used = counters_.read(shard).used();
    const std::uint64_t allowance = counters_.allowance(shard);
    const std::uint64_t wanted = slice != 0 && allowance <= used + slice / 2 ? used + slice : allowance;
    raised[shard - shards.front()] = wanted;
    claims += std::max(allowance, used);
    raised_claims += std::max(wanted, used);
  }
  set_claims(quota, raised_claims);
  const std::uint64_t own = counters_.read(quota).used();
  if (own + raised_claims <= limit || !shm::in_place(shm::Safeguard::shard_recheck)) {
    for (const std::uint32_t shard : shards) counters_.allowance(shard) = raised[shard - shards.front()];
    quotas_.publish(quota);
  } else if (slice != 0 && own + claims > limit && shm::in_place(shm::Safeguard::shard_gather)) {
    // `spare` was taken meanwhile, under a limit that has now been lowered.
    return review(quota, true);
  } else {
    set_claims(quota, claims);
  }
  // Steps on the shards leave the quota's own version and time alone.
  shm::Record& record = counters_.record(quota);
  shm::fence(record.counter);
  if (account.updated_ms > record.updated_ms.peek()) record.updated_ms.put(account.updated_ms);
}

void Shards::close(std::uint32_t quota) {
  if (!counters_.shards_of(quota).empty()) set_claims(quota, shm::kMaxAmount);
}

void Shards::set_claims(std::uint32_t quota, std::uint64_t claims) {
  Quotas::Extras extras = quotas_.extras(quota);
  extras.in_shards = claims;
  quotas_.set_extras(quota, extras);
}

}  // namespace allot::engine
