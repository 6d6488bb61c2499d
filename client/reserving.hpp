// What the short and the long way of a reserve share: the key's claim, and the two answers.
#pragma once

#include "client/handle.hpp"
#include "shm/reserve.hpp"

namespace allot::detail {

// Part of a key's request, so that one key cannot stand for both.
enum class Intent : std::uint64_t { reserve, consume };

// The long way, which settles anything and may sleep.
Result<Hold> reserve_slowly(Connection& connection, std::span<const Demand> demands,
                            const ReserveOptions& options, Intent intent);

// Names rather than indexes, so that a key outlasts the eviction of its quota. The TTL is no part of it.
template <std::size_t Extent>
ALLOT_INLINE shm::KeyClaim claim_of(const shm::Segment& segment, std::span<const shm::Demand, Extent> demands,
                                    std::string_view key, Intent intent) {
  std::array<std::uint64_t, 2 * kMaxQuotasPerReserve + 1> words;
  std::size_t count = 0;
  words[count++] = static_cast<std::uint64_t>(intent);
  for (const shm::Demand& demand : demands) {
    words[count++] = segment.records[demand.quota].name.low.load();
    words[count++] = demand.amount;
  }
  const shm::Digest digest = segment.hasher.key(segment.records[demands[0].quota].name.load(), key);
  shm::prefetch_to_write(&segment.chain_of(digest));
  return {digest, segment.hasher.words({words.data(), count})};
}

ALLOT_INLINE Hold::Data granted(const Seat& seat, const shm::Grant& grant, std::uint64_t ttl_ms) {
  const auto expires_ms = static_cast<std::int64_t>(grant.id.created_ms + ttl_ms) +
                          seat.journal->segment().header->wall_less_steady_ms.peek();
  return {seat.connection,
          grant.id.slot,
          grant.id.generation,
          grant.id.created_ms,
          grant.version,
          grant.available,
          expires_ms,
          process_incarnation,
          State::held,
          false,
          true};
}

// Counts the refusal too.
ALLOT_INLINE void describe(const shm::Obstacle& obstacle, const Handle& handle, shm::Journal& journal,
                           Refusal& refusal) {
  refusal.available = obstacle.available;
  if (obstacle.retry_after_us)
    refusal.retry_after = std::chrono::milliseconds((*obstacle.retry_after_us + 999) / 1000);
  refusal.queue_length = journal.segment().records[obstacle.record].queue_length.peek();
  refusal.queue_position = refusal.queue_length + 1;
  journal.count_refusal(obstacle.record);
  Access::assign_prefix(refusal.quota, handle.short_name, handle.level(obstacle.depth));
}

}  // namespace allot::detail
