#include "shm/layout/segment.hpp"

#include <bit>

namespace allot::shm {

template <class Self, class Visit>
void Segment::for_each_part(Self& self, const Extents& extents, Visit visit) {
  const Geometry& geometry = self.identity.geometry;
  const std::size_t slot_count = std::size_t{extents.slot_blocks} * kBlockSize;
  const std::size_t page_count = geometry.journal_pages + extents.journals;
  visit(self.journals, extents.journals);
  visit(self.slot_pool.blocks, extents.slot_blocks);
  visit(self.page_pool.blocks, page_count);
  visit(self.records, extents.quotas);
  visit(self.shards, geometry.shards);
  visit(self.shard_groups, geometry.shards == 0 ? 0 : extents.quotas);
  visit(self.homes, kMaxHomes);
  visit(self.name_index, extents.quotas);
  visit(self.pages, page_count);
  visit(self.slots, slot_count);
  for (auto& items : self.slot_overflows) visit(items, slot_count);
  visit(self.key_chains, geometry.key_chains);
  visit(self.key_directory, std::size_t{1} << kDirectoryBits);
  visit(self.key_ring, std::bit_ceil(geometry.key_chunks));
  visit(self.key_chunks, extents.key_chunks);
}

Segment::Segment(void* base, const Identity& identity) : identity(identity), hasher(identity.seed) {
  if (base == nullptr) return;
  lay_out(static_cast<std::byte*>(base));
  header = static_cast<Header*>(base);
  slot_pool.next = &header->next_slot_block;
  page_pool.next = &header->next_page;
}

std::size_t Segment::size_of(const Geometry& geometry) {
  return Segment(nullptr, Identity{.geometry = geometry}).lay_out(nullptr);
}

std::size_t Segment::lay_out(std::byte* base) {
  constexpr std::size_t kAlignment = 128;
  std::size_t offset = sizeof(Header);
  for_each_part(*this, identity.geometry.extents(), [&]<class T>(std::span<T>& part, std::size_t count) {
    if (base != nullptr) part = {reinterpret_cast<T*>(base + offset), count};
    offset += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
  });
  return offset;
}

void Segment::resize(const Extents& extents) {
  for_each_part(*this, extents, [](auto& part, std::size_t count) { part = {part.data(), count}; });
}

Extents Segment::published_extents() const {
  return {quota_extent(), slot_block_extent(), within(header->extents.key_chunks, key_chunks),
          journal_extent()};
}

std::size_t Segment::bytes_at(const Extents& extents) const {
  std::size_t bytes = sizeof(Header);
  for_each_part(*this, extents,
                [&]<class T>(const std::span<T>&, std::size_t count) { bytes += count * sizeof(T); });
  return bytes;
}

std::vector<std::span<std::byte>> Segment::parts() const {
  std::vector<std::span<std::byte>> bytes{std::as_writable_bytes(std::span(header, 1))};
  for_each_part(*this, {},
                [&](const auto& part, std::size_t) { bytes.push_back(std::as_writable_bytes(part)); });
  return bytes;
}

}  // namespace allot::shm
