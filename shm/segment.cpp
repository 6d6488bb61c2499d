#include "shm/segment.hpp"

#include <bit>

namespace allot::shm {

Segment::Segment(void* base, const Identity& identity) : identity(identity), hasher(identity.seed) {
  if (base == nullptr) return;
  lay_out(static_cast<std::byte*>(base));
  header = static_cast<Header*>(base);
  slot_pool.next = &header->next_slot_block;
  key_pool.next = &header->next_key_block;
  page_pool.next = &header->next_page;
}

std::size_t Segment::size_of(const Geometry& geometry) {
  return Segment(nullptr, Identity{.geometry = geometry}).lay_out(nullptr);
}

std::size_t Segment::lay_out(std::byte* base) {
  constexpr std::size_t kAlignment = 128;
  std::size_t offset = sizeof(Header);
  const auto place = [&]<class T>(std::span<T>& part, std::size_t count) {
    if (base != nullptr) part = {reinterpret_cast<T*>(base + offset), count};
    offset += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
  };
  const Geometry& geometry = identity.geometry;
  const std::size_t slot_count = std::size_t{geometry.slot_blocks} * kBlockSize;
  const std::size_t node_count = std::size_t{geometry.key_blocks} * kBlockSize;
  place(lanes, geometry.lanes);
  place(slot_pool.blocks, geometry.slot_blocks);
  place(key_pool.blocks, geometry.key_blocks);
  place(page_pool.blocks, geometry.pages);
  place(records, geometry.quotas);
  place(shards, geometry.shards);
  place(shard_groups, geometry.shards == 0 ? 0 : geometry.quotas);
  place(homes, kMaxHomes);
  place(name_index, std::bit_ceil(geometry.quotas));
  place(pages, geometry.pages);
  place(slots, slot_count);
  place(slot_overflows, slot_count);
  place(key_nodes, node_count);
#ifdef ALLOT_SIMULATION
  place(key_chains, 2);  // so that keys share chains
#else
  place(key_chains, std::bit_ceil(node_count));
#endif
  return offset;
}

}  // namespace allot::shm
