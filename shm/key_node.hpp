// The words of the key table. keys.hpp says who writes them, and what then holds.
#pragma once

#include <cstdint>

#include "shm/slot.hpp"

namespace allot::shm {

struct alignas(64) KeyNode {
  SharedDigest key;
  Shared<std::uint64_t> request;
  Shared<std::uint64_t> created_ms;
  Shared<std::uint64_t> deadline_ms;
  Shared<State> ending;  // `held` stands for "ask the slot", and `voided` for a reserve that lost
  Shared<std::uint32_t> slot;
  Shared<std::uint32_t> generation;
  Shared<std::uint32_t> next;  // a node's index plus one; zero ends the chain
};
static_assert(sizeof(KeyNode) == 64);

// A version (32) over the first node's index plus one (32).
struct ChainHead {
  std::uint64_t bits;

  [[nodiscard]] std::uint32_t first() const { return static_cast<std::uint32_t>(bits); }
  [[nodiscard]] ChainHead next(std::uint32_t first) const { return {((bits >> 32) + 1) << 32 | first}; }
};

}  // namespace allot::shm
