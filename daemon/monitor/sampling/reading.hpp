// Copies figures out of an engine, in tasks that are each too short to hold it up.
#pragma once

#include "daemon/runtime/core.hpp"
#include "daemon/socket/request.hpp"

namespace allot::monitor {

using server::Json;

// An index is used again after an eviction; the serial tells its quotas apart.
struct QuotaId {
  std::uint32_t index;
  std::uint32_t serial;
  auto operator<=>(const QuotaId&) const = default;
};

struct Figures {
  QuotaId id;
  shm::LevelUsage usage;
  std::uint64_t grants;
  std::uint64_t refusals;

  // 1 is full. Above it is an overrun or a lowered limit.
  [[nodiscard]] double fullness() const {
    return usage.limit == 0 ? 1 : static_cast<double>(usage.used()) / static_cast<double>(usage.limit);
  }
};

struct QuotaReading : Figures {
  std::string name;
  config::QuotaKind kind;
  std::uint32_t waiters;
  std::int64_t resets_at_ms;  // zero without a window
  std::optional<std::uint64_t> shadow_refusals;
  int money_places = 0;
};

// The quotas in a stretch of indexes, without their names.
struct Slice {
  static constexpr std::uint32_t kNamed = UINT32_MAX;
  struct Entry : Figures {
    std::uint32_t pattern;  // in `templates`, or kNamed
    std::uint8_t depth;
  };

  std::vector<Entry> entries;
  std::vector<std::string> templates;
  std::optional<std::uint32_t> next;
};

struct EngineSilent : std::runtime_error {
  EngineSilent() : std::runtime_error("the engine does not answer") {}
};

// Each blocks, and throws EngineSilent.
Slice read_slice(core::Core& core, std::uint32_t first);
// Those that have gone are left out.
std::vector<QuotaReading> read_quotas(core::Core& core, const std::vector<QuotaId>& ids);
// Named as in `allot status`.
Json read_vitals(core::Core& core);

}  // namespace allot::monitor
