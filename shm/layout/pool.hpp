// Slots and journal pages reach the journals in blocks, with no call to the daemon.
//
// A block's claim word goes round: withheld -> offered (daemon) -> claimed (a journal, by CAS) -> spent (that
// journal, or the daemon once it is dead) -> offered.
//
// 1. The claiming CAS names the journal, so a death at any point leaves a block that the daemon can find.
// 2. `free` is written only while no journal can claim the block; the store of `offered` publishes it.
// 3. A spent block names a journal position. It is offered again once the ledger has that much of the
// journal.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "shm/layout/record.hpp"

namespace allot::shm {

#ifdef ALLOT_SIMULATION
inline constexpr std::uint32_t kBlockSize = 2;  // so that a few operations use a slot again
#else
inline constexpr std::uint32_t kBlockSize = 64;
#endif
inline constexpr std::uint64_t kWholeBlock = UINT64_MAX >> (64 - kBlockSize);

struct Claim {
  enum class Stage : std::uint8_t { withheld, offered, claimed, spent };
  std::uint64_t bits;

  static constexpr Claim of(Stage stage, std::uint32_t journal = 0, std::uint64_t position = 0) {
    return {position << 16 | std::uint64_t{journal} << 2 | static_cast<std::uint64_t>(stage)};
  }
  [[nodiscard]] Stage stage() const { return static_cast<Stage>(bits & 3); }
  [[nodiscard]] std::uint32_t journal() const { return bits >> 2 & 0x3fff; }
  // How far the block's position lies past `position`. Only 48 bits of it are kept.
  [[nodiscard]] std::int64_t ahead_of(std::uint64_t position) const {
    return static_cast<std::int64_t>((bits & ~std::uint64_t{0xffff}) - (position << 16)) >> 16;
  }
};

struct Block {
  Shared<std::uint64_t> claim;
  Shared<std::uint64_t> free;  // one bit a member
};

struct BlockPool {
  std::span<Block> blocks;
  Shared<std::uint32_t>* next;  // a hint; going round keeps an ended slot readable for as long as possible

  // Returns kNone if no block from `first` up to `end` is on offer.
  [[nodiscard]] std::uint32_t claim(std::uint32_t journal, std::uint32_t first, std::uint32_t end) const {
    constexpr Claim offered = Claim::of(Claim::Stage::offered);
    std::uint32_t index = next->peek();
    for (std::uint32_t tried = first; tried < end; ++tried, ++index) {
      if (index >= end || index < first) index = first;
      Shared<std::uint64_t>& word = blocks[index].claim;
      if (word.peek() == offered.bits &&
          word.replace(offered.bits, Claim::of(Claim::Stage::claimed, journal).bits)) {
        next->put(index + 1);
        return index;
      }
    }
    return kNone;
  }

  void spend(std::uint32_t block, std::uint32_t journal, std::uint64_t position) const {
    blocks[block].claim.store(Claim::of(Claim::Stage::spent, journal, position).bits);
  }
};

// What is left of the block that a journal has claimed. It is private to the journal's thread.
class LocalFreeList {
 public:
  [[nodiscard]] ALLOT_INLINE bool empty() const { return left_ == 0; }
  ALLOT_INLINE std::uint32_t take() {
    const auto member = static_cast<std::uint32_t>(__builtin_ctzll(left_));
    left_ &= left_ - 1;
    return block_ * kBlockSize + member;
  }

  // These two are called between operations, when `head` is past every use of the block.
  bool refill(const BlockPool& pool, std::uint32_t blocks, std::uint32_t journal, std::uint64_t head) {
    give_up(pool, journal, head);
    block_ = pool.claim(journal, 0, blocks);
    if (block_ != kNone) left_ = pool.blocks[block_].free.peek();
    return !empty();
  }
  void give_up(const BlockPool& pool, std::uint32_t journal, std::uint64_t head) {
    if (block_ != kNone) pool.spend(block_, journal, head);
    *this = {};
  }

 private:
  std::uint64_t left_ = 0;
  std::uint32_t block_ = kNone;
};

}  // namespace allot::shm
