// Where each part lies in a mapped segment. The view is private to a process, so no write to the segment can
// move its bounds. A client's view spans the whole geometry, and checks an index from outside the segment
// against the extents. The daemon trusts no index, so its view ends at the extents.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "shm/layout/header.hpp"
#include "shm/layout/journal.hpp"
#include "shm/layout/key_archive.hpp"
#include "shm/layout/pool.hpp"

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

  void resize(const Extents& extents);
  [[nodiscard]] Extents published_extents() const;
  [[nodiscard]] std::size_t bytes_at(const Extents& extents) const;
  // The bytes of each part, as far as this view goes.
  [[nodiscard]] std::vector<std::span<std::byte>> parts() const;

  Header* header = nullptr;
  std::span<Record> records;
  std::span<Record> shards;
  std::span<Shared<std::uint32_t>> shard_groups;  // one for each record, or none if there are no shards
  std::span<Slot> slots;
  std::array<std::span<SharedItem>, kOverflowItems> slot_overflows;
  std::span<NameLinks> name_index;
  std::span<Shared<std::uint64_t>> key_chains;
  std::span<Shared<std::uint16_t>> key_directory;
  std::span<RingChunk> key_ring;
  std::span<KeyChunk> key_chunks;
  std::span<Journal> journals;
  std::span<Page> pages;
  std::span<HostName> homes;
  BlockPool slot_pool{};
  BlockPool page_pool{};
  Identity identity;
  Hasher hasher;

  [[nodiscard]] ALLOT_INLINE std::uint32_t quota_extent() const {
    return within(header->extents.quotas, records);
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t slot_block_extent() const {
    return within(header->extents.slot_blocks, slot_pool.blocks);
  }
  [[nodiscard]] std::uint32_t journal_extent() const { return within(header->extents.journals, journals); }

  [[nodiscard]] ALLOT_INLINE SharedItem& item_of(std::uint32_t slot, unsigned index) const {
    return index < Slot::kInlineItems ? slots[slot].items[index]
                                      : slot_overflows[index - Slot::kInlineItems][slot];
  }
  // `count` is 1 to kMaxItems.
  template <class Visit>
  ALLOT_INLINE void for_each_item(std::uint32_t slot, std::size_t count, Visit visit) const {
    SharedItem* item = slots[slot].items.data();
    for (std::size_t index = 1;; ++index) {
      visit(*item);
      if (index == count) return;
      ++item;
      if (index >= Slot::kInlineItems) {
        item = &slot_overflows[index - Slot::kInlineItems][slot];
        prefetch_once(item + 16);
        prefetch_to_write(item + 8);
      }
    }
  }
  // Clamped, because the daemon follows paths too and any client can overwrite one.
  [[nodiscard]] ALLOT_INLINE std::size_t index_in(const Shared<std::uint32_t>& level) const {
    const std::size_t index = level.peek();
    if (index < records.size()) [[likely]] {
      return index;
    }
    return records.size() - 1;
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t index_at(std::uint32_t quota, unsigned depth) const {
    return static_cast<std::uint32_t>(index_in(records[quota].path[depth]));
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
    Record& level = level_of(item.quota, depth);
    return item.shard == 0 ? level : shard_of(level, item.shard);
  }
  [[nodiscard]] Record& shard_of(Record& level, std::uint8_t shard) const {
    const ShardGroup group = group_of(static_cast<std::uint32_t>(&level - records.data()));
    return group.count() == 0 ? level : shards[group.pick(shard)];
  }
  [[nodiscard]] ALLOT_INLINE Shared<std::uint64_t>& chain_of(const KeyClaim& key) const {
    return key_chains[key.low & (key_chains.size() - 1)];
  }
  [[nodiscard]] ALLOT_INLINE KeyChunk& key_chunk(std::uint32_t chunk) const {
    return key_chunks[std::min<std::size_t>(chunk, key_chunks.size() - 1)];
  }
  [[nodiscard]] ALLOT_INLINE KeyChunk& index_chunk_of(std::uint32_t hash) const {
    return key_chunk(key_directory[directory_place(hash)].load());
  }
  [[nodiscard]] RingChunk& ring_chunk_of(std::uint64_t number) const {
    return key_ring[number / kKeysPerChunk & (key_ring.size() - 1)];
  }
  [[nodiscard]] EndedKey& ended_key(std::uint64_t number) const {
    return key_chunk(ring_chunk_of(number).chunk.load()).keys[number % kKeysPerChunk];
  }

 private:
  ALLOT_INLINE static std::uint32_t within(const Shared<std::uint32_t>& extent, const auto& part) {
    return std::min(extent.load(), static_cast<std::uint32_t>(part.size()));
  }
  // Shows `visit` each part in the order of the layout, with its length at these extents.
  template <class Self, class Visit>
  static void for_each_part(Self& self, const Extents& extents, Visit visit);
  std::size_t lay_out(std::byte* base);
};

}  // namespace allot::shm
