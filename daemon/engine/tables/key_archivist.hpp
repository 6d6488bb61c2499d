// The writer of the archive of ended keys, whose layout and invariants are in shm/layout/key_archive.hpp.
#pragma once

#include <deque>

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

class KeyArchivist {
 public:
  explicit KeyArchivist(Context& context) : context_(context), segment_(context.segment) {}

  // One of these comes first: for a new segment, or for one that a daemon left at any point.
  void start();
  void take_up();

  // Adding a key again, as a restart may, changes nothing.
  void add(const shm::KeyClaim& claim, const shm::HoldId& id, shm::SlotState settlement,
           std::uint64_t time_ms);
  void forget_older_than(std::uint64_t time_ms);

  [[nodiscard]] const shm::KeyChunk& index_chunk_of(const shm::KeyClaim& claim) const {
    return segment_.key_chunks[directory_[shm::directory_place(claim.high)]];
  }
  [[nodiscard]] std::uint64_t size() const { return next_ - oldest_; }
  [[nodiscard]] std::uint32_t chunks() const {
    return static_cast<std::uint32_t>(ranges_.size() - free_.size());
  }
  // How many more it takes for that many more keys to be sure of a place.
  [[nodiscard]] std::uint32_t spare_chunks_for(std::uint64_t more_keys) const;
  // Once those chunks are there. The index, all of whose chunks fill at about the same time, then leaves the
  // ring its part.
  void make_sure_of(std::uint64_t more_keys) { kept_for_ring_ = ring_chunks_for(more_keys); }

 private:
  // Fuller than this, a search takes too many probes. Splitting no sooner keeps a key within 48 bytes.
  static constexpr std::uint32_t kFull = shm::kIndexEntries * 7 / 8;
  static constexpr std::uint32_t kWorthSplitting = shm::kIndexEntries * 13 / 16;
  static constexpr std::uint32_t kPlaces = 1U << shm::kDirectoryBits;

  // A chunk of the index.
  struct Range {
    std::uint32_t first_place = 0;
    std::uint32_t places = 0;
    std::uint32_t filled = 0;
  };
  // The keys below `end` had ended by `last_ms`.
  struct Mark {
    std::uint64_t end;
    std::uint64_t first_ms;
    std::uint64_t last_ms;
  };

  static std::uint64_t ring_chunks_for(std::uint64_t keys) { return keys / shm::kKeysPerChunk + 1; }
  [[nodiscard]] bool is_remembered(shm::IndexEntry entry) const {
    return entry.bits != 0 && static_cast<std::uint32_t>(entry.after(oldest_)) < size();
  }
  [[nodiscard]] std::size_t free_chunks() const {
    return free_.size() + segment_.key_chunks.size() - ranges_.size();
  }
  std::uint32_t take_chunk();
  void free_chunk(std::uint32_t chunk);
  std::uint64_t append(const shm::KeyClaim& claim, const shm::HoldId& id, shm::SlotState settlement,
                       std::uint64_t time_ms);
  void replace_index(std::uint32_t chunk);
  void build_index(std::uint32_t first_place, std::uint32_t places, std::span<const shm::IndexEntry> entries);
  bool read_layout();

  Context& context_;
  const shm::Segment& segment_;
  // The segment has copies of these for clients, and is not trusted with them.
  std::uint64_t oldest_ = 0;
  std::uint64_t next_ = 0;
  std::vector<std::uint16_t> directory_ = std::vector<std::uint16_t>(kPlaces);
  std::deque<std::uint32_t> ring_;
  std::vector<Range> ranges_;  // for each chunk that has ever been used
  std::vector<std::uint32_t> free_;
  std::uint64_t kept_for_ring_ = 0;  // of the free chunks
  std::deque<Mark> marks_;
};

}  // namespace allot::engine
