#include "daemon/engine/tables.hpp"

#include <spdlog/spdlog.h>

namespace allot::engine {

void Tables::grow() {
  constexpr std::uint64_t kMostSlotsAhead = 65'536;
  constexpr std::uint64_t kMostBlocksAtOnce = 512;
  shm::Header& header = *context_.segment.header;
  const config::Config& config = *context_.config;
  const std::uint64_t journals = journals_.used();
  growth_.grow(kJournalTable, journals + journals / 4 + 1);

  // Clients fill slots while the daemon books the last ones and the disk writes those before.
  const std::uint64_t kept = free_lists_.slots.kept();
  const std::uint64_t present = growth_.extent(kSlotTable);
  const std::uint64_t needed =
      (kept + std::min(2 * kept, kMostSlotsAhead) + kept / 16) / shm::kBlockSize + journals + 1;
  const std::uint64_t wanted = std::min(needed, present + kMostBlocksAtOnce);
  const bool slots_are_short = !growth_.grow(kSlotTable, wanted);
  const std::uint64_t slots = context_.segment.slots.size();
  const std::uint64_t holds = context_.ledger_state.live_holds();
  const bool keys_are_short = !keys_.make_room(slots);

  header.journals_full.update(growth_.capacity(kJournalTable) == growth_.extent(kJournalTable) ? 1 : 0);
  header.holds_full.update(holds >= config.segment.max_holds ||
                                   (slots_are_short && holds + journals * shm::kBlockSize >= slots)
                               ? 1
                               : 0);
  header.keys_full.update(keys_.count() >= config.keys.capacity || keys_are_short ? 1 : 0);
  growth_.publish();
  free_lists_.slots.fit();
  free_lists_.pages.fit();
  reaper_.fit();
}

std::uint64_t Tables::max_quotas() const {
  return std::min(context_.config->segment.max_quotas, growth_.capacity(kQuotaTable));
}

std::uint64_t Tables::max_holds() const {
  return std::min(context_.config->segment.max_holds, growth_.capacity(kSlotTable) * shm::kBlockSize);
}

std::uint64_t Tables::max_keys() const {
  constexpr std::uint64_t kMostBytesPerKey = 48;
  const std::uint64_t for_keys = saturating_sub(growth_.capacity(kKeyTable), keys_.spare_chunks());
  return std::min<std::uint64_t>(
      context_.config->keys.capacity,
      std::max(for_keys * sizeof(shm::KeyChunk) / kMostBytesPerKey, keys_.count()));
}

void Tables::watch() {
  if (!looks_.due(context_.now)) return;
  growth_.measure_room();
  const config::Config& config = *context_.config;
  warn_if_high("quotas", context_.ledger_state.open_quotas(), max_quotas(), config.segment.max_quotas,
               "max_quotas in [segment]");
  warn_if_high("holds", context_.ledger_state.live_holds(), max_holds(), config.segment.max_holds,
               "max_holds in [segment]");
  warn_if_high("keys", keys_.count(), max_keys(), config.keys.capacity, "capacity in [keys]");
}

void Tables::warn_if_high(std::string_view table, std::uint64_t count, std::uint64_t most, std::uint64_t cap,
                          std::string_view cap_setting) {
  if (count * 10 < most * 6) warned_.erase(table);
  if (count * 10 <= most * 8 || !warned_.insert(table).second) return;
  const std::string& domain = context_.config->domain;
  spdlog::warn("{}there are {} {} and room for {}; to have more, raise {}",
               domain.empty() ? "" : "domain " + domain + ": ", count, table, most,
               most == cap ? cap_setting : "max_memory in [segment], or enlarge the segment's file system");
}

}  // namespace allot::engine
