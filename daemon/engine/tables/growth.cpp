#include "daemon/engine/tables/growth.hpp"

#include <fmt/core.h>

#include "daemon/engine/tables/segment_plan.hpp"

namespace allot::engine {

NoRoom::NoRoom(std::uint64_t bytes, std::uint64_t free_bytes)
    : std::runtime_error(
          fmt::format("the segment needs {} bytes ({} MiB) and {} MiB are free; enlarge that file system "
                      "(docker: --shm-size), or lower journal_size in [segment]",
                      bytes, (bytes >> 20) + 1, free_bytes >> 20)) {}

Growth::Growth(Context& context, Backing& backing, bool is_kept)
    : context_(context), backing_(backing), default_memory_(context.host.default_memory()) {
  shm::Extents wanted = extents_in_use(context.ledger_state);
  const shm::Extents kept = is_kept ? context.segment.published_extents() : shm::Extents{};
  const shm::Extents most = context.segment.identity.geometry.extents();
  for (const Table& table : {kQuotaTable, kSlotTable, kKeyTable, kJournalTable}) {
    const auto of = table.extent;
    wanted.*of = std::min(std::max({wanted.*of, kept.*of, table.first_units}), most.*of);
  }
  resize_or_throw(wanted);
  publish();
}

std::uint64_t Growth::free_bytes(const config::SegmentSettings& settings) const {
  constexpr std::uint64_t kLeftForOthers = 1 << 20;
  const std::uint64_t allowed = settings.max_memory.value_or(
      std::min(memory_planned_for(settings, default_memory_), default_memory_ / settings.hosted_domains));
  return std::min(saturating_sub(allowed, used_bytes()), saturating_sub(room_bytes_, kLeftForOthers));
}

std::uint64_t Growth::capacity_under(const config::SegmentSettings& settings, const Table& table) const {
  return std::max<std::uint64_t>((extent(table) + free_bytes(settings) / table.unit_bytes) * 4 / 5,
                                 extent(table));
}

std::uint32_t Growth::capacity(const Table& table) const {
  const std::uint64_t most = context_.segment.identity.geometry.extents().*table.extent;
  return static_cast<std::uint32_t>(std::min(capacity_under(context_.config->segment, table), most));
}

bool Growth::grow(const Table& table, std::uint64_t units) {
  constexpr std::uint64_t kMostBytesAhead = 2 << 20;
  const std::uint64_t present = extent(table);
  if (units <= present) return true;
  const std::uint64_t ahead = std::min(present / 4, kMostBytesAhead / table.unit_bytes);
  shm::Extents wanted = extents_;
  wanted.*table.extent =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(std::max(units, present + ahead), capacity(table)));
  if (wanted.*table.extent > present) resize(wanted);
  return units <= extent(table);
}

void Growth::grow_regardless(const Table& table, std::uint32_t units) {
  if (grow(table, units)) return;
  shm::Extents wanted = extents_;
  wanted.*table.extent = std::min(units, context_.segment.identity.geometry.extents().*table.extent);
  resize_or_throw(wanted);
}

bool Growth::resize(const shm::Extents& extents) {
  shm::Segment grown = context_.segment;
  grown.resize(extents);
  std::vector<std::span<std::byte>> added = grown.parts();
  if (extents_.journals != 0) {
    const std::vector<std::span<std::byte>> present = context_.segment.parts();
    for (std::size_t part = 0; part < added.size(); ++part)
      added[part] = added[part].subspan(present[part].size());
  }
  const bool has_memory = backing_.allocate(added);
  measure_room();
  if (!has_memory) return false;
  context_.segment.resize(extents_ = extents);
  context_.segment.header->allocated_bytes.store(used_bytes());
  return true;
}

void Growth::resize_or_throw(const shm::Extents& extents) {
  if (!resize(extents)) throw NoRoom(context_.segment.bytes_at(extents), room_bytes_ + used_bytes());
}

void Growth::publish() const {
  auto& published = context_.segment.header->extents;
  published.quotas.update(extents_.quotas);
  published.slot_blocks.update(extents_.slot_blocks);
  published.key_chunks.update(extents_.key_chunks);
  published.journals.update(extents_.journals);
}

}  // namespace allot::engine
