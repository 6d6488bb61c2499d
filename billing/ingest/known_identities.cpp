#include "billing/ingest/known_identities.hpp"

#include <algorithm>

namespace allot::billing {

void KnownIdentities::add(Position record, std::span<const std::uint64_t> hashes) {
  if (recent_.empty() || recent_.back().size >= table_size_) recent_.emplace_back();
  Table& table = recent_.back();
  table.index.add(record, hashes);
  table.size += hashes.size();
  table.last = record;
}

std::vector<Position> KnownIdentities::candidates(std::uint64_t hash) const {
  std::vector<Position> found;
  for (const auto& [number, file] : archived_->files) file->find(hash, found);
  for (const Table& table : recent_)
    std::ranges::copy(table.index.candidates(hash), std::back_inserter(found));
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

void KnownIdentities::follow_archive() {
  std::shared_ptr<const ArchivedIdentities> latest = archive_.snapshot();
  // While the projection is rebuilt, the files that it had stay mapped here.
  if (latest->through < archived_->through) return;
  archived_ = std::move(latest);
  while (!recent_.empty() && recent_.front().last < archived_->through) recent_.pop_front();
}

}  // namespace allot::billing
