#include "daemon/engine/tables/free_lists.hpp"

namespace allot::engine {

using Stage = shm::Claim::Stage;

FreeList::FreeList(Context& context, const Journals& journals, const shm::BlockPool& pool)
    : context_(context), journals_(journals), pool_(pool), kept_(pool.blocks.size()) {}

void FreeList::fit() {
  if (kept_.size() == pool_.blocks.size()) return;
  next_ = static_cast<std::uint32_t>(kept_.size());
  kept_.resize(pool_.blocks.size());
}

void FreeList::end_round() {
  if (leaving_.empty()) return;
  auto release = [this, members = leaving_] {
    for (const std::uint32_t member : members) kept_[member / shm::kBlockSize] &= ~bit(member);
    kept_count_ -= members.size();
  };
  leaving_.clear();
  if (!shm::in_place(shm::Safeguard::delayed_slot_reuse)) return release();
  context_.recorder.after_write(std::move(release));
}

bool FreeList::sweep() {
  constexpr shm::Claim kOffered = shm::Claim::of(Stage::offered);
  bool offered = false;
  for (std::size_t left = std::min(kept_.size(), kBlocksPerSweep); left > 0; --left) {
    const std::uint32_t index = next_;
    next_ = index + 1 == kept_.size() ? 0 : index + 1;
    shm::Block& block = pool_.blocks[index];
    const shm::Claim claim{block.claim.load()};
    const std::uint64_t free = shm::kWholeBlock & ~kept_[index];
    if (claim.bits == kOffered.bits ? block.free.peek() == free : !may_offer(index, claim)) continue;
    // An offer is withdrawn before it grows, since a journal may be claiming it.
    if (claim.stage() == Stage::offered &&
        !block.claim.replace(claim.bits, shm::Claim::of(Stage::withheld).bits))
      continue;
    block.free.put(free);
    block.claim.store(kOffered.bits);
    offered = true;
  }
  return offered;
}

bool FreeList::may_offer(std::uint32_t index, shm::Claim claim) {
  if (claim.stage() == Stage::claimed || kept_[index] == shm::kWholeBlock) return false;
  if (claim.stage() != Stage::spent) return true;
  if (claim.journal() >= context_.segment.journals.size() ||
      claim.ahead_of(journals_.written(claim.journal())) > static_cast<std::int64_t>(2 * shm::kRingWords)) {
    context_.report_damage("a block was spent by no journal");
    return false;
  }
  const bool waits = shm::in_place(shm::Safeguard::delayed_slot_reuse);
  return claim.ahead_of(waits ? journals_.written(claim.journal()) : journals_.drained(claim.journal())) <= 0;
}

void FreeList::take_back(std::uint32_t journal, std::uint32_t except) {
  for (std::uint32_t index = 0; index < kept_.size(); ++index) {
    if (index != except && pool_.blocks[index].claim.load() == shm::Claim::of(Stage::claimed, journal).bits) {
      pool_.spend(index, journal, journals_.drained(journal));
    }
  }
}

FreeLists::FreeLists(Context& context, const Journals& journals)
    : slots(context, journals, context.segment.slot_pool),
      pages(context, journals, context.segment.page_pool) {
  for (std::uint32_t slot = 0; slot < context.ledger_state.slots_seen(); ++slot) {
    if (context.ledger_state.hold(slot) != nullptr) slots.keep(slot);
  }
}

}  // namespace allot::engine
