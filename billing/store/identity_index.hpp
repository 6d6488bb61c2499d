#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

#include "billing/facts/record.hpp"

namespace allot::billing {

// Hashes identities. The seed is random, so that a producer cannot choose ids that collide.
struct IdentityHasher {
  std::uint64_t seed;

  std::uint64_t of_event(std::string_view tenant, std::string_view source, std::string_view id) const;
  // The key under which all corrections of that event are found.
  static std::uint64_t of_corrections(std::uint64_t event_hash) { return ~event_hash; }
  std::vector<std::uint64_t> of_facts(std::string_view tenant, std::span<const Fact> facts) const;
};

// Says which records may hold an identity, in about 12 bytes a fact. A B-tree on disk would rewrite a page
// for each random id. The record itself has the last word, so a collision costs a read and nothing more.
class IdentityIndex {
 public:
  IdentityIndex() : shards_(kShards) {}

  void add(Position record, std::span<const std::uint64_t> hashes);
  // Ascending, each once.
  std::vector<Position> candidates(std::uint64_t hash) const;

 private:
  // Many small tables, so that growing one neither stalls ingest nor doubles the memory.
  static constexpr std::size_t kShards = 2048;

  struct Slot {
    std::uint32_t fingerprint = 0;
    std::uint32_t record = 0;  // from 1, into `records_`
  };
  struct Shard {
    std::vector<Slot> slots;
    std::size_t used = 0;

    std::size_t home(std::uint32_t fingerprint) const { return (fingerprint * slots.size()) >> 32; }
    std::size_t after(std::size_t at) const { return at + 1 == slots.size() ? 0 : at + 1; }
    void place(Slot slot);
    void grow();
  };

  std::vector<Shard> shards_;
  std::deque<Position> records_;
};

}  // namespace allot::billing
