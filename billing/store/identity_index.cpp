#include "billing/store/identity_index.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

namespace allot::billing {

std::uint64_t IdentityHasher::of_event(std::string_view tenant, std::string_view source,
                                       std::string_view id) const {
  std::uint64_t hash = seed;
  for (const std::string_view part : {tenant, source, id})
    hash = XXH3_64bits_withSeed(part.data(), part.size(), hash);
  return hash;
}

std::vector<std::uint64_t> IdentityHasher::of_facts(std::string_view tenant,
                                                    std::span<const Fact> facts) const {
  std::vector<std::uint64_t> hashes;
  hashes.reserve(facts.size());
  for (const Fact& fact : facts) {
    hashes.push_back(of_event(tenant, fact.source, fact.id));
    if (!fact.corrects.empty())
      hashes.push_back(of_corrections(of_event(tenant, fact.source, fact.corrects)));
  }
  return hashes;
}

void IdentityIndex::Shard::place(Slot slot) {
  std::size_t at = home(slot.fingerprint);
  while (slots[at].record != 0) at = after(at);
  slots[at] = slot;
}

void IdentityIndex::Shard::grow() {
  const std::vector<Slot> old = std::exchange(slots, std::vector<Slot>(slots.size() * 3 / 2 + 8));
  for (const Slot slot : old) {
    if (slot.record != 0) place(slot);
  }
}

void IdentityIndex::add(Position record, std::span<const std::uint64_t> hashes) {
  records_.push_back(record);
  for (const std::uint64_t hash : hashes) {
    Shard& shard = shards_[hash % kShards];
    if (++shard.used * 5 > shard.slots.size() * 4) shard.grow();
    shard.place({static_cast<std::uint32_t>(hash >> 32), static_cast<std::uint32_t>(records_.size())});
  }
}

std::vector<Position> IdentityIndex::candidates(std::uint64_t hash) const {
  const Shard& shard = shards_[hash % kShards];
  if (shard.slots.empty()) return {};
  const auto fingerprint = static_cast<std::uint32_t>(hash >> 32);
  std::vector<Position> found;
  for (std::size_t at = shard.home(fingerprint); shard.slots[at].record != 0; at = shard.after(at)) {
    if (shard.slots[at].fingerprint == fingerprint) found.push_back(records_[shard.slots[at].record - 1]);
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace allot::billing
