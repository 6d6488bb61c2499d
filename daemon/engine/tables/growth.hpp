// Gives the segment's tables memory as they need it, up to `max_memory`.
//
// 1. An extent is published only after its memory is allocated. A death between the two leaves memory that
//    the next growth finds ready.
// 2. A table stops growing while a quarter of its own size is still free, so that a flood of one thing leaves
//    the others room.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

// The memory behind a segment.
class Backing {
 public:
  virtual ~Backing() = default;
  // False if there is no room. Some of it may have memory already.
  virtual bool allocate(std::span<const std::span<std::byte>> parts) = 0;
  [[nodiscard]] virtual std::uint64_t allocated_bytes() const = 0;
  [[nodiscard]] virtual std::uint64_t free_bytes() const = 0;
};

struct Table {
  std::uint32_t shm::Extents::* extent;
  std::uint64_t unit_bytes;
  std::uint32_t first_units;
};
inline constexpr Table kQuotaTable{&shm::Extents::quotas, sizeof(shm::Record) + sizeof(shm::NameLinks),
                                   shm::kBlockSize* shm::kBlockSize / 4};
inline constexpr Table kSlotTable{
    &shm::Extents::slot_blocks,
    shm::kBlockSize * (sizeof(shm::Slot) + shm::kOverflowItems * sizeof(shm::SharedItem)) +
        sizeof(shm::Block),
    shm::kBlockSize};
inline constexpr Table kKeyTable{&shm::Extents::key_chunks, sizeof(shm::KeyChunk), 2};
inline constexpr Table kJournalTable{&shm::Extents::journals,
                                     sizeof(shm::Journal) + sizeof(shm::Page) + sizeof(shm::Block),
                                     2 + shm::kBlockSize / 4};

// Throws it for a segment that cannot have the memory to start with.
struct NoRoom : std::runtime_error {
  explicit NoRoom(std::uint64_t bytes, std::uint64_t free_bytes);
};

class Growth {
 public:
  // Starts from the header's extents if `is_kept`, and with room for all that the ledger state has in use.
  Growth(Context& context, Backing& backing, bool is_kept);

  [[nodiscard]] std::uint32_t extent(const Table& table) const { return extents_.*table.extent; }
  // The most that the table could grow to now.
  [[nodiscard]] std::uint32_t capacity(const Table& table) const;
  // The same, in a segment that was made for this config.
  [[nodiscard]] std::uint64_t capacity_under(const config::SegmentSettings& settings,
                                             const Table& table) const;
  [[nodiscard]] std::uint64_t used_bytes() const { return backing_.allocated_bytes(); }
  [[nodiscard]] std::uint64_t max_bytes() const {
    return used_bytes() + free_bytes(context_.config->segment);
  }

  // Grows the table to at least `units` or as far as it can, and returns whether that is enough. Clients see
  // nothing of it until `publish`.
  bool grow(const Table& table, std::uint64_t units);
  // For what the ledger has already, whatever the settings say. Throws NoRoom.
  void grow_regardless(const Table& table, std::uint32_t units);
  // It writes only what differs, so it is also the audit.
  void publish() const;
  // Others use the file system too.
  void measure_room() { room_bytes_ = backing_.free_bytes(); }

 private:
  [[nodiscard]] std::uint64_t free_bytes(const config::SegmentSettings& settings) const;
  bool resize(const shm::Extents& extents);
  void resize_or_throw(const shm::Extents& extents);

  Context& context_;
  Backing& backing_;
  const std::uint64_t default_memory_;
  shm::Extents extents_{};
  std::uint64_t room_bytes_ = 0;
};

}  // namespace allot::engine
