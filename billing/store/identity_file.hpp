// An immutable table from identities' hashes to the records that may hold them, mapped from a file.
//
// Entries ascend by hash. Each lies in the block that its hash points at or, if that is full, in the next
// with room, so a lookup mostly reads one block and a merge reads straight through. Every block has a
// checksum, as the file is never read whole and a lost entry would let an event count twice.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "ledger/disk/file.hpp"
#include "ledger/disk/frame.hpp"

namespace allot::billing {

// 48 bits of each. The hash is in the high bits, and no record has the position 0.
struct IdentityEntry {
  std::uint64_t hash = 0;
  log::Position record = 0;

  static IdentityEntry of(std::uint64_t hash, log::Position record) { return {hash >> 16 << 16, record}; }
  auto operator<=>(const IdentityEntry&) const = default;
};

struct IdentityBlock {
  static constexpr std::size_t kEntries = 10;

  std::array<std::uint64_t, kEntries> hashes{};  // each with its record's high bits below it
  std::array<std::uint32_t, kEntries> records{};
  std::uint64_t checksum = 0;

  IdentityEntry at(std::size_t slot) const;
};
static_assert(sizeof(IdentityBlock) == 128);

// Any thread may read it. Throws DatabaseError where it is damaged.
class IdentityFile {
 public:
  // `seed` tells its blocks from those of any other file.
  IdentityFile(const std::filesystem::path& path, std::uint64_t seed, std::uint64_t entries);
  IdentityFile(const IdentityFile&) = delete;
  IdentityFile& operator=(const IdentityFile&) = delete;
  ~IdentityFile();

  void find(std::uint64_t hash, std::vector<log::Position>& records) const;
  // The first entry at or after `slot`, which moves past it.
  std::optional<IdentityEntry> next(std::uint64_t& slot) const;

  std::uint64_t entries() const { return entries_; }
  std::uint64_t bytes() const { return blocks_.size_bytes(); }
  bool is_damaged() const { return damaged_; }

 private:
  const IdentityBlock& checked(std::uint64_t block) const;

  std::span<const IdentityBlock> blocks_;
  std::uint64_t seed_;
  std::uint64_t entries_;
  mutable std::atomic<bool> damaged_ = false;
};

class IdentityFileWriter {
 public:
  IdentityFileWriter(const std::filesystem::path& path, std::uint64_t seed, std::uint64_t entries);

  // In ascending order.
  void add(IdentityEntry entry);
  // The file is durable afterwards.
  void finish();

 private:
  void end_block();
  void flush();

  log::File file_;
  std::uint64_t seed_;
  std::uint64_t entries_;
  IdentityBlock block_;
  std::size_t used_ = 0;
  std::uint64_t ended_ = 0;  // blocks
  std::vector<IdentityBlock> unwritten_;
};

}  // namespace allot::billing
