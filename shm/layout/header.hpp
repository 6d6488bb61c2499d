// The start of the segment. The daemon writes it, except where a line says otherwise.
#pragma once

#include <linux/futex.h>

#include <cstdint>

#include "shm/layout/digest.hpp"

namespace allot::shm {

inline constexpr std::uint64_t kMagic = 0x4d48'5354'4f4c'4c41;  // "ALLOTSHM"
inline constexpr std::uint32_t kLayoutVersion = 6;
inline constexpr std::uint64_t kLeaseMs = 1000;

// How much of each table has memory behind it. They only rise, and only after the memory is allocated, so
// nobody who keeps within them gets SIGBUS.
template <class Count>
struct BasicExtents {
  Count quotas;
  Count slot_blocks;
  Count key_chunks;
  Count journals;
};
using Extents = BasicExtents<std::uint32_t>;

// The most that each table can grow to. The file has room for all of it, and memory only for the Extents.
struct Geometry {
  std::uint32_t quotas;
  std::uint32_t slot_blocks;
  std::uint32_t key_chunks;
  std::uint32_t key_chains;  // a power of two
  std::uint32_t journals;
  std::uint32_t journal_pages;  // beside one page for each journal
  std::uint32_t shards = 0;
  std::uint32_t shard_plan = 0;  // a fingerprint of which quotas have how many

  // The first pages, which no reserve may claim.
  [[nodiscard]] std::uint32_t settlement_pages() const { return journal_pages / 4; }
  [[nodiscard]] Extents extents() const { return {quotas, slot_blocks, key_chunks, journals}; }
  bool operator==(const Geometry&) const = default;
};

// What never changes in a segment's life.
struct Identity {
  std::uint64_t magic = kMagic;
  std::uint32_t layout_version = kLayoutVersion;
  std::uint32_t unused = 0;
  std::uint64_t segment_id;
  Geometry geometry;
  Digest seed;
  bool operator==(const Identity&) const = default;
};
static_assert(sizeof(Identity) == 72);

struct alignas(128) Header {
  Identity identity;
  // Added to CLOCK_MONOTONIC in the daemon's time namespace, it gives the steady time of every deadline.
  Shared<std::int64_t> clock_offset_ns;
  Shared<std::uint32_t> config_version;
  Shared<std::int64_t> metered_as_of_ms;
  Shared<std::uint32_t> disk_full;  // why a daemon that lives shows no life

  // Read by every reserve.
  alignas(128) Shared<std::uint64_t> alive_until_ms;
  Shared<std::uint32_t> daemon_thread;  // a robust futex: the kernel marks it when the daemon dies
  Shared<std::uint32_t> retired;        // for good: the daemon has moved to another segment, or stopped
  Shared<std::int64_t> wall_less_steady_ms;
  Shared<std::uint64_t> heartbeat_ms;
  Shared<std::uint32_t> holds_full;
  Shared<std::uint32_t> keys_full;
  Shared<std::uint32_t> journals_full;

  // Seldom written, and often read.
  alignas(64) BasicExtents<Shared<std::uint32_t>> extents;
  Shared<std::uint64_t> allocated_bytes;
  Shared<std::uint64_t> key_chunks_freed;  // see key_archive.hpp

  // By anyone.
  alignas(128) Shared<std::uint32_t> doorbell;  // a futex that the daemon sleeps on
  Shared<std::uint32_t> daemon_asleep;
  Shared<std::uint32_t> progress;  // a futex that clients sleep on
  Shared<std::uint32_t> client_asleep;
  Shared<std::uint64_t> sync_requested;
  Shared<std::uint64_t> sync_done;       // and one that syncs sleep on
  Shared<std::uint64_t> ledger_written;  // by the daemon: tells a ledger that has been put back in time
  Shared<std::uint32_t> journals_used;   // no journal at or past this has ever been claimed
  Shared<std::uint32_t> journal_wanted;

  alignas(128) Shared<std::uint32_t> next_slot_block;
  Shared<std::uint32_t> next_page;

  // The numbers of the oldest key that is remembered, and of the next one to end.
  alignas(64) Shared<std::uint64_t> oldest_key;
  Shared<std::uint64_t> next_key;

  [[nodiscard]] ALLOT_INLINE bool daemon_died() const {
    return (daemon_thread.peek() & FUTEX_OWNER_DIED) != 0;
  }
  [[nodiscard]] ALLOT_INLINE bool live_at(std::uint64_t now_ms) const {
    return (now_ms < alive_until_ms.load() && !daemon_died()) || !in_place(Safeguard::lease_check);
  }
};
static_assert(sizeof(Header) == 512);

}  // namespace allot::shm
