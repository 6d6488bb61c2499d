// A Quota's state: its name, and the record that the name last stood for.
#pragma once

#include "client/connection.hpp"
#include "shm/admission.hpp"

namespace allot::detail {

// Zero stands for no time.
ALLOT_INLINE std::optional<Time> time_of(std::int64_t wall_ms) {
  return wall_ms != 0 ? std::optional(Time(std::chrono::milliseconds(wall_ms))) : std::nullopt;
}

struct Handle {
  explicit Handle(std::string_view text);

  // The record's serial over its index, in one word so that threads can share it.
  std::atomic<std::uint64_t> binding = UINT64_MAX;
  // When the daemon was last told that this name wants more than its share.
  std::atomic<std::uint32_t> wanted_ms = 0;
  // The segment and config under which the daemon last refused the name, and why.
  std::atomic<std::uint64_t> refusal = 0;
  std::array<std::uint8_t, shm::kMaxDepth> level_ends{};
  const std::string name;
  Access::ShortName short_name{};

  // False if the name must be resolved first.
  ALLOT_INLINE bool bind(const shm::Segment& segment, std::uint64_t amount, shm::Demand& out) const {
    const std::uint64_t bound = binding.load(std::memory_order_relaxed);
    const auto quota = static_cast<std::uint32_t>(bound);
    if (quota >= segment.quota_extent()) return false;
    out = {quota, {segment.records[quota].route.load()}, amount};
    return (out.route.bits ^ bound) >> 32 == 0 && out.route.is_open();
  }

  // Looks in the segment's index alone.
  bool look_up(const shm::Segment& segment);
  // Asks the daemon, through the journal, for a record that is not there, and waits. `rerouted` means that
  // the caller should start again.
  shm::Verdict resolve(Seat& seat, Patience& patience);

  // The prefix that names the level at `depth`.
  [[nodiscard]] std::string_view level(unsigned depth) const { return {name.data(), level_ends[depth]}; }
};

}  // namespace allot::detail
