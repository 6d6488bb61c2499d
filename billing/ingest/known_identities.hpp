// Says which records may hold an identity: from memory for recent ones, and from the archive's files for the
// rest. For the intake's thread.
#pragma once

#include "billing/store/identity_archive.hpp"
#include "billing/store/identity_index.hpp"

namespace allot::billing {

class KnownIdentities {
 public:
  // A table in memory takes `table_size` identities, and goes once the archive has them all.
  KnownIdentities(const IdentityArchive& archive, std::size_t table_size)
      : archive_(archive), archived_(archive.snapshot()), table_size_(table_size) {}

  // In the log's order.
  void add(Position record, std::span<const std::uint64_t> hashes);
  // Ascending, each once.
  std::vector<Position> candidates(std::uint64_t hash) const;
  void follow_archive();

 private:
  struct Table {
    IdentityIndex index;
    std::size_t size = 0;
    Position last = 0;
  };

  const IdentityArchive& archive_;
  std::shared_ptr<const ArchivedIdentities> archived_;
  const std::size_t table_size_;
  std::deque<Table> recent_;
};

}  // namespace allot::billing
