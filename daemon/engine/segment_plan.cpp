#include "daemon/engine/segment_plan.hpp"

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

shm::Geometry geometry_for(const config::Config& config, const ledger::Books& books) {
  const std::uint32_t lanes = config.segment.max_threads + 1;
  // Each lane may be sitting on a block, beside those that the stated capacity needs.
  const auto blocks_for = [lanes](std::uint32_t capacity, std::size_t in_use) {
    const auto blocks = [](std::size_t members) {
      return static_cast<std::uint32_t>((members + shm::kBlockSize - 1) / shm::kBlockSize);
    };
    return std::max(blocks(capacity) + lanes, blocks(in_use));
  };
  std::uint32_t slots_in_use = books.slots_seen();
  while (slots_in_use > 0 && books.hold(slots_in_use - 1) == nullptr) --slots_in_use;
  auto nodes_in_use = static_cast<std::uint32_t>(books.keys().size());
  while (nodes_in_use > 0 && !books.key_in_use(nodes_in_use - 1)) --nodes_in_use;

  const auto journal_pages = static_cast<std::uint32_t>(config.segment.journal_bytes / sizeof(shm::Page));
  shm::Geometry geometry{
      .quotas = std::max(config.segment.max_quotas, static_cast<std::uint32_t>(books.accounts().size())),
      .slot_blocks = blocks_for(config.segment.max_holds, slots_in_use),
      .key_blocks = blocks_for(config.keys.capacity, nodes_in_use),
      .lanes = lanes,
      .pages = lanes + journal_pages,
      .ending_pages = journal_pages / 4};
  plan_shards(config, geometry);
  return geometry;
}

shm::Identity new_identity(const config::Config& config, const ledger::Books& books, Host& host) {
  // The ledger keeps keys as digests, so the seed stays with it.
  const std::optional<ledger::SegmentStarted>& last = books.segment();
  const shm::Digest seed = last ? shm::Digest{static_cast<std::uint64_t>(last->seed_low),
                                              static_cast<std::uint64_t>(last->seed_high)}
                                : shm::Digest{host.random(), host.random()};
  return {.segment_id = host.random(), .geometry = geometry_for(config, books), .seed = seed};
}

bool continues_ledger(const shm::Segment& segment, const Recorder& recorder) {
  const std::optional<ledger::SegmentStarted>& last = recorder.books().segment();
  const shm::Identity& identity = segment.identity;
  return last && !recorder.books().retirement() && ledger::Hash{identity.segment_id} == last->id &&
         ledger::Hash{identity.seed.low} == last->seed_low &&
         ledger::Hash{identity.seed.high} == last->seed_high && segment.records.size() == last->quotas &&
         segment.slots.size() == last->slots && segment.key_nodes.size() == last->key_nodes &&
         segment.lanes.size() == last->lanes && segment.pages.size() == last->pages &&
         identity.geometry.ending_pages < last->pages &&
         segment.header->ledger_written.load() <= recorder.writer().written();
}

}  // namespace allot::engine
