#include "daemon/engine/state/counters.hpp"

#include <algorithm>

namespace allot::engine {

Counters::Counters(Context& context)
    : context_(context),
      first_shard_(context.segment.identity.geometry.quotas),
      shards_(context.segment.shards.size()),
      free_shards_(shards_.size()) {}

shm::LevelUsage Counters::read_all(std::uint32_t quota) const {
  const shm::Counter own = read(quota);
  shm::LevelUsage sum{0, own.committed(), own.reserved()};
  for (const std::uint32_t shard : shards_of(quota)) {
    const shm::Counter counter = read(shard);
    sum.committed += counter.committed();
    sum.reserved += counter.reserved();
  }
  return sum;
}

std::uint64_t Counters::reserved_in(std::uint32_t quota, std::uint32_t counter) const {
  if (counter != quota) return shards_[counter - first_shard_].reserved;
  std::uint64_t reserved = context_.ledger_state.account(quota).reserved;
  for (const std::uint32_t shard : shards_of(quota)) reserved -= shards_[shard - first_shard_].reserved;
  return reserved;
}

void Counters::give_shards(std::uint32_t quota, std::uint32_t count) {
  if (shards_.empty()) return;
  set_group(quota, {});
  const auto room = count < 2 || count > free_shards_
                        ? shards_.end()
                        : std::ranges::search_n(shards_, count, false, {}, &Shard::taken).begin();
  if (room != shards_.end())
    set_group(quota, shm::ShardGroup::of(static_cast<std::uint32_t>(room - shards_.begin()), count));
  for (const std::uint32_t shard : shards_of(quota)) {
    record(shard).effective_limit.store(0);
    record(shard).counter.reset(shm::Counter::of(0, 0, read(shard).version() + 1).bits);
  }
  publish(quota);
}

void Counters::set_group(std::uint32_t quota, shm::ShardGroup group) {
  for (const std::uint32_t shard : shards_of(quota)) shards_[shard - first_shard_] = {};
  free_shards_ += group_of(quota).count();
  groups_.erase(quota);
  if (group.count() == 0) return;
  groups_[quota] = group;
  free_shards_ -= group.count();
  for (const std::uint32_t shard : shards_of(quota)) shards_[shard - first_shard_].taken = true;
}

void Counters::publish(std::uint32_t quota) const {
  if (!shards_.empty()) context_.segment.shard_groups[quota].update(group_of(quota).bits);
}

void Counters::take_up() {
  if (shards_.empty()) return;
  const ledger::LedgerState& ledger_state = context_.ledger_state;
  for (std::uint32_t quota = 0; quota < ledger_state.accounts().size(); ++quota) {
    if (!ledger_state.account(quota).is_open()) continue;
    const shm::ShardGroup group = context_.segment.group_of(quota);
    if (std::ranges::any_of(std::span(shards_).subspan(group.first(), group.count()), &Shard::taken)) {
      context_.report_damage("two quotas have the same shards");
    } else {
      set_group(quota, group);
    }
  }
  for (std::uint32_t slot = 0; slot < ledger_state.slots_seen(); ++slot) {
    const ledger::LiveHold* hold = ledger_state.hold(slot);
    if (hold == nullptr) continue;
    const std::uint8_t shard = context_.segment.item_of(slot, 0).load().shard;
    for (const ledger::RecordedItem& item : hold->items) on_reserve(slot, shared(item, shard));
  }
}

void Counters::on_reserve(std::uint32_t slot, const shm::Item& item) {
  if (slot >= shard_of_slot_.size()) shard_of_slot_.resize(context_.segment.slots.size());
  shard_of_slot_[slot] = item.shard;
  add_reserved(item, item.amount);
}

void Counters::add_reserved(const shm::Item& item, std::uint64_t amount) {
  if (item.shard == 0) return;
  for_each_level(context_.ledger_state, item, [&](std::uint32_t level, unsigned, shm::Kind kind) {
    const std::uint32_t counter = used_by(item, level);
    if (counter != level && shm::is_counted(kind)) shards_[counter - first_shard_].reserved += amount;
  });
}

}  // namespace allot::engine
