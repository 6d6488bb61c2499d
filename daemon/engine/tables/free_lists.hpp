// The daemon's end of the pools: it offers each block again, less the members that are still in use.
#pragma once

#include "daemon/engine/state/journals.hpp"

namespace allot::engine {

class FreeList {
 public:
  FreeList(Context& context, const Journals& journals, const shm::BlockPool& pool);

  void keep(std::uint32_t member) {
    kept_[member / shm::kBlockSize] |= bit(member);
    ++kept_count_;
  }
  [[nodiscard]] std::size_t kept() const { return kept_count_; }
  // After the pool has grown. The new blocks are offered first.
  void fit();
  // The member may be offered again once all that has been recorded so far is written.
  void let_go(std::uint32_t member) { leaving_.push_back(member); }

  // Before the frame ends.
  void end_round();
  void sweep_all() {
    for (std::size_t swept = 0; swept < kept_.size(); swept += kBlocksPerSweep) sweep();
  }
  // Looks at a bounded run of blocks, and returns whether it offered any.
  bool sweep();
  // The journal's owner is dead and its journal drained. `except` stays claimed for the journal's next owner.
  void take_back(std::uint32_t journal, std::uint32_t except = shm::kNone);

 private:
  static constexpr std::size_t kBlocksPerSweep = 4096;

  static std::uint64_t bit(std::uint32_t member) { return std::uint64_t{1} << member % shm::kBlockSize; }
  bool may_offer(std::uint32_t index, shm::Claim claim);

  Context& context_;
  const Journals& journals_;
  const shm::BlockPool& pool_;
  std::vector<std::uint64_t> kept_;
  std::size_t kept_count_ = 0;
  std::vector<std::uint32_t> leaving_;
  std::uint32_t next_ = 0;
};

struct FreeLists {
  // Keeps the slots that the ledger state has in use.
  FreeLists(Context& context, const Journals& journals);

  FreeList slots;
  FreeList pages;
};

}  // namespace allot::engine
