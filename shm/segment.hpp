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

struct Segment {
  // `base` is size_of(identity.geometry) bytes, aligned to 128.
  Segment(void* base, const Identity& identity);
  static std::size_t size_of(const Geometry& geometry);

  Header* header = nullptr;
  std::span<Record> records;
  std::span<Slot> slots;
  std::span<SlotOverflow> slot_overflows;
  std::span<Shared<std::uint32_t>> name_index;
  std::span<KeyNode> key_nodes;
  std::span<Shared<std::uint64_t>> key_chains;
  std::span<Lane> lanes;
  std::span<Page> pages;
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
