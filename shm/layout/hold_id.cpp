#include "shm/layout/hold_id.hpp"

#include <cinttypes>
#include <cstdio>

namespace allot::shm {

std::string format_hold_id(const HoldId& id) {
  std::array<char, 40> text{};
  std::snprintf(text.data(), text.size(), "r%011" PRIx64 "-%" PRIx32 "-%" PRIx32, id.created_ms, id.slot,
                id.generation);
  return text.data();
}

std::optional<HoldId> parse_hold_id(std::string_view text) {
  HoldId id{};
  const std::string terminated(text.substr(0, 40));
  const int fields = std::sscanf(terminated.c_str(), "r%11" SCNx64 "-%8" SCNx32 "-%8" SCNx32, &id.created_ms,
                                 &id.slot, &id.generation);
  if (fields != 3 || id.created_ms > kMaxTimeMs || format_hold_id(id) != text) return std::nullopt;
  return id;
}

}  // namespace allot::shm
