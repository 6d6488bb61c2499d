// Where each part lies in a mapped segment. The view is private to a process, so no write to the segment can
// move its bounds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "shm/header.hpp"
#include "shm/key_node.hpp"
#include "shm/lane.hpp"
#include "shm/pool.hpp"

namespace allot::shm {

#ifdef ALLOT_SIMULATION
inline constexpr std::size_t kMaxHomes = 2;
#else
inline constexpr std::size_t kMaxHomes = 1024;
#endif
using HostName = std::array<Shared<std::uint64_t>, 8>;  // padded with zeros

struct Segment {
  // `base` is size_of(identity.geometry) bytes, aligned to 128.
  Segment(void* base, const Identity& identity);
  static std::size_t size_of(const Geometry& geometry);

  Header* header = nullptr;
  std::span<Record> records;
  std::span<Record> shards;
  std::span<Shared<std::uint32_t>> shard_groups;  // one for each record, or none if there are no shards
  std::span<Slot> slots;
  std::span<SlotOverflow> slot_overflows;
  std::span<Shared<std::uint32_t>> name_index;
  std::span<KeyNode> key_nodes;
  std::span<Shared<std::uint64_t>> key_chains;
  std::span<Lane> lanes;
  std::span<Page> pages;
  std::span<HostName> homes;
  Pool slot_pool{};
  Pool key_pool{};
  Pool page_pool{};
  Identity identity;
  Hasher hasher;

  [[nodiscard]] ALLOT_INLINE SharedItem& item_of(std::uint32_t slot, unsigned index) const {
    return index < Slot::kInlineItems ? slots[slot].items[index]
                                      : slot_overflows[slot][index - Slot::kInlineItems];
  }
  // Clamped, because the daemon follows paths too and any client can overwrite one.
  [[nodiscard]] ALLOT_INLINE std::uint32_t index_at(std::uint32_t quota, unsigned depth) const {
    return std::min(records[quota].path[depth].peek(), identity.geometry.quotas - 1);
  }
  [[nodiscard]] ALLOT_INLINE Record& level_of(std::uint32_t quota, unsigned depth) const {
    return records[index_at(quota, depth)];
  }
  [[nodiscard]] ALLOT_INLINE ShardGroup group_of(std::uint32_t quota) const {
    const ShardGroup group{shards.empty() ? 0 : shard_groups[quota].peek()};
    return group.first() + group.count() <= shards.size() ? group : ShardGroup{};
  }
  [[nodiscard]] std::span<Record> shards_of(const Record& record) const {
    const ShardGroup group = group_of(static_cast<std::uint32_t>(&record - records.data()));
    return shards.subspan(group.first(), group.count());
  }
  // The record whose counter has the item's units at this level.
  [[nodiscard]] ALLOT_INLINE Record& counted_at(const Item& item, unsigned depth) const {
    const std::uint32_t level = index_at(item.quota, depth);
    const ShardGroup group = item.shard == 0 ? ShardGroup{} : group_of(level);
    return group.count() == 0 ? records[level] : shards[group.pick(item.shard)];
  }
  [[nodiscard]] Shared<std::uint64_t>& chain_of(Digest key) const {
    return key_chains[key.low & (key_chains.size() - 1)];
  }
  [[nodiscard]] Shared<std::uint32_t>& names_like(Digest name) const {
    return name_index[name.low & (name_index.size() - 1)];
  }

 private:
  std::size_t lay_out(std::byte* base);
};

}  // namespace allot::shm
