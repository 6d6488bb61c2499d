#include "daemon/engine/tables/segment_plan.hpp"

#include "daemon/engine/tables/growth.hpp"

namespace allot::engine {
namespace {

void plan_shards(const config::Config& config, shm::Geometry& geometry) {
  constexpr std::uint32_t kShardedQuotasPerTemplate = 256;
  constexpr std::uint32_t kMostShards = 1 << 16;
  static const shm::Hasher kHasher({0, 0});
  for (const auto& rule : config.rules.all()) {
    if (rule->shards < 2 || rule->scope != config::Scope::host) continue;
    geometry.shards = std::min(
        geometry.shards + rule->shards * (rule->is_template ? kShardedQuotasPerTemplate : 1), kMostShards);
    const std::array<std::uint64_t, 3> parts{geometry.shard_plan, kHasher.name(rule->name).low, rule->shards};
    geometry.shard_plan = static_cast<std::uint32_t>(kHasher.words(parts));
  }
}

}  // namespace

std::uint64_t memory_planned_for(const config::SegmentSettings& settings, std::uint64_t default_memory) {
  constexpr std::uint64_t kOfOneAmongSeveral = 1 << 30;
  return settings.max_memory.value_or(
      settings.hosted_domains == 1 ? default_memory : std::min(default_memory, kOfOneAmongSeveral));
}

shm::Extents extents_in_use(const ledger::LedgerState& ledger_state) {
  std::uint32_t slots = ledger_state.slots_seen();
  while (slots > 0 && ledger_state.hold(slots - 1) == nullptr) --slots;
  return {.quotas = static_cast<std::uint32_t>(ledger_state.accounts().size()),
          .slot_blocks = (slots + shm::kBlockSize - 1) / shm::kBlockSize};
}

shm::Geometry geometry_for(const config::Config& config, const ledger::LedgerState& ledger_state,
                           std::uint64_t default_memory) {
  constexpr std::uint64_t kBytesPerChain = 16'384;
  constexpr std::uint64_t kMostChains = 1 << 18;
  const std::uint64_t memory = memory_planned_for(config.segment, default_memory);
  const auto within_memory = [memory](const Table& table, std::uint64_t units) {
    return static_cast<std::uint32_t>(std::min(units, std::max<std::uint64_t>(memory / table.unit_bytes, 1)));
  };
  const shm::Extents in_use = extents_in_use(ledger_state);
  const std::uint32_t journals = config.segment.max_threads + 1;
  // Each journal may be sitting on a block, beside those that the holds need.
  const std::uint64_t slot_blocks =
      (config.segment.max_holds + shm::kBlockSize - 1) / shm::kBlockSize + journals;
  // The index takes fewer chunks than the keys, and some are kept spare.
  const std::uint64_t key_chunks =
      (config.keys.capacity + slot_blocks * shm::kBlockSize) / shm::kKeysPerChunk * 4 + 16;
  shm::Geometry geometry{
      .quotas = std::max(within_memory(kQuotaTable, config.segment.max_quotas), in_use.quotas),
      .slot_blocks = std::max(within_memory(kSlotTable, slot_blocks), in_use.slot_blocks),
      .key_chunks = within_memory(kKeyTable, std::min<std::uint64_t>(key_chunks, shm::kMaxKeyChunks)),
      .key_chains = static_cast<std::uint32_t>(std::bit_ceil(
          std::min({memory / kBytesPerChain, kMostChains, std::uint64_t{config.segment.max_holds}}))),
      .journals = journals,
      .journal_pages = static_cast<std::uint32_t>(config.segment.journal_bytes / sizeof(shm::Page))};
  plan_shards(config, geometry);
  return geometry;
}

shm::Identity new_identity(const config::Config& config, const ledger::LedgerState& ledger_state,
                           Host& host) {
  // The ledger keeps keys as digests, so the seed stays with it.
  const std::optional<ledger::SegmentStarted>& last = ledger_state.segment();
  const shm::Digest seed = last ? shm::Digest{static_cast<std::uint64_t>(last->seed_low),
                                              static_cast<std::uint64_t>(last->seed_high)}
                                : shm::Digest{host.random(), host.random()};
  return {.segment_id = host.random(),
          .geometry = geometry_for(config, ledger_state, host.default_memory()),
          .seed = seed};
}

bool continues_ledger(const shm::Segment& segment, const Recorder& recorder) {
  const std::optional<ledger::SegmentStarted>& last = recorder.ledger_state().segment();
  const shm::Identity& identity = segment.identity;
  const shm::Geometry& geometry = identity.geometry;
  return last && !recorder.ledger_state().retirement() && ledger::Hash{identity.segment_id} == last->id &&
         ledger::Hash{identity.seed.low} == last->seed_low &&
         ledger::Hash{identity.seed.high} == last->seed_high && geometry.quotas == last->quotas &&
         geometry.slot_blocks * shm::kBlockSize == last->slots && geometry.key_chunks == last->key_chunks &&
         geometry.journals == last->journals && geometry.journal_pages == last->pages &&
         std::has_single_bit(geometry.key_chains) &&
         segment.header->ledger_written.load() <= recorder.writer().written();
}

}  // namespace allot::engine
