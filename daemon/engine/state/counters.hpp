// Which counter has a quota's units: its record's own, or one of its shards'. A counter's number is its
// record's index or, for a shard, follows those.
//
// The ledger knows nothing of shards. What each one holds is worked out from the operations as they are
// booked and, after a restart, from the slots of the holds that stand.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <ranges>

#include "daemon/engine/state/context.hpp"
#include "shm/ops/admission.hpp"

namespace allot::engine {

class Counters {
 public:
  explicit Counters(Context& context);

  [[nodiscard]] bool any_shards() const { return !groups_.empty(); }
  [[nodiscard]] auto shards_of(std::uint32_t quota) const {
    const shm::ShardGroup group = group_of(quota);
    return std::views::iota(first_shard_ + group.first(), first_shard_ + group.first() + group.count());
  }
  [[nodiscard]] std::uint32_t used_by(const shm::Item& item, std::uint32_t level) const {
    const shm::ShardGroup group = item.shard == 0 ? shm::ShardGroup{} : group_of(level);
    return group.count() == 0 ? level : first_shard_ + group.pick(item.shard);
  }
  [[nodiscard]] shm::Record& record(std::uint32_t counter) const {
    return counter < first_shard_ ? context_.segment.records[counter]
                                  : context_.segment.shards[counter - first_shard_];
  }
  [[nodiscard]] shm::Counter read(std::uint32_t counter) const { return {record(counter).counter.load()}; }
  // The sum of a quota's counters.
  [[nodiscard]] shm::LevelUsage read_all(std::uint32_t quota) const;
  // By the ledger state.
  [[nodiscard]] std::uint64_t reserved_in(std::uint32_t quota, std::uint32_t counter) const;
  // How much a shard may use.
  std::uint64_t& allowance(std::uint32_t shard) { return shards_[shard - first_shard_].allowance; }

  // For a hidden record. With no room left in the table it gets none, and works unsharded.
  void give_shards(std::uint32_t quota, std::uint32_t count);
  // Writes the table's entry again, as the audit does.
  void publish(std::uint32_t quota) const;
  // From a segment that a daemon left.
  void take_up();

  // The next two calls are needed only if there is one.
  [[nodiscard]] bool has_shard_table() const { return !shards_.empty(); }
  void on_reserve(std::uint32_t slot, const shm::Item& item);
  void on_settlement(const shm::Item& item) { add_reserved(item, 0 - item.amount); }
  [[nodiscard]] bool is_held_on(std::uint32_t slot, std::uint8_t shard) const {
    return shards_.empty() || shard == (slot < shard_of_slot_.size() ? shard_of_slot_[slot] : 0);
  }

 private:
  struct Shard {
    std::uint64_t reserved = 0;
    std::uint64_t allowance = 0;
    bool taken = false;
  };

  [[nodiscard]] shm::ShardGroup group_of(std::uint32_t quota) const {
    const auto found = groups_.empty() ? groups_.end() : groups_.find(quota);
    return found == groups_.end() ? shm::ShardGroup{} : found->second;
  }
  void set_group(std::uint32_t quota, shm::ShardGroup group);
  void add_reserved(const shm::Item& item, std::uint64_t amount);

  Context& context_;
  std::uint32_t first_shard_;
  absl::flat_hash_map<std::uint32_t, shm::ShardGroup> groups_;
  std::vector<Shard> shards_;
  std::size_t free_shards_;
  std::vector<std::uint8_t> shard_of_slot_;
};

}  // namespace allot::engine
