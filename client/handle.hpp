// A Quota's state: its name, and the record that the name last stood for.
#pragma once

#include "client/connection.hpp"
#include "shm/admission.hpp"

namespace allot::detail {

struct Handle {
  explicit Handle(std::string_view text);

  // The record's serial over its index, in one word so that threads can share it.
  std::atomic<std::uint64_t> binding = UINT64_MAX;
  // Refusals come in runs, so the reserve after one starts with a look, which costs less. Only a hint,
  // which shares a cache line with `binding`.
  std::atomic<bool> was_refused = false;
  // The segment and config under which the daemon last refused the name, and why.
  std::atomic<std::uint64_t> refusal = 0;
  std::array<std::uint8_t, shm::kMaxDepth> level_ends{};
  const std::string name;
  Access::ShortName short_name{};

  // False if the name must be resolved first.
  ALLOT_INLINE bool bind(const shm::Segment& segment, std::uint64_t amount, shm::Demand& out) const {
    const std::uint64_t bound = binding.load(std::memory_order_relaxed);
    const auto quota = static_cast<std::uint32_t>(bound);
    if (quota >= segment.records.size()) return false;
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
