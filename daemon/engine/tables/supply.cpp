#include "daemon/engine/tables/supply.hpp"

namespace allot::engine {

using Stage = shm::Claim::Stage;

Stockroom::Stockroom(Context& context, const Lanes& lanes, const shm::Pool& pool)
    : context_(context), lanes_(lanes), pool_(pool), kept_(pool.blocks.size()) {}

void Stockroom::fit() {
  if (kept_.size() == pool_.blocks.size()) return;
  next_ = static_cast<std::uint32_t>(kept_.size());
  kept_.resize(pool_.blocks.size());
}

void Stockroom::end_round() {
  if (leaving_.empty()) return;
  auto release = [this, members = leaving_] {
    for (const std::uint32_t member : members) kept_[member / shm::kBlockSize] &= ~bit(member);
    kept_count_ -= members.size();
  };
  leaving_.clear();
  if (!shm::in_place(shm::Safeguard::delayed_slot_reuse)) return release();
  context_.recorder.after_write(std::move(release));
}

bool Stockroom::sweep() {
  constexpr shm::Claim kOffered = shm::Claim::of(Stage::offered);
  bool offered = false;
  for (std::size_t left = std::min(kept_.size(), kBlocksPerSweep); left > 0; --left) {
    const std::uint32_t index = next_;
    next_ = index + 1 == kept_.size() ? 0 : index + 1;
    shm::Block& block = pool_.blocks[index];
    const shm::Claim claim{block.claim.load()};
    const std::uint64_t free = shm::kWholeBlock & ~kept_[index];
    if (claim.bits == kOffered.bits ? block.free.peek() == free : !may_offer(index, claim)) continue;
    // An offer is withdrawn before it grows, since a lane may be claiming it.
    if (claim.stage() == Stage::offered &&
        !block.claim.replace(claim.bits, shm::Claim::of(Stage::withheld).bits))
      continue;
    block.free.put(free);
    block.claim.store(kOffered.bits);
    offered = true;
  }
  return offered;
}

bool Stockroom::may_offer(std::uint32_t index, shm::Claim claim) {
  if (claim.stage() == Stage::claimed || kept_[index] == shm::kWholeBlock) return false;
  if (claim.stage() != Stage::spent) return true;
  if (claim.lane() >= context_.segment.lanes.size() ||
      claim.ahead_of(lanes_.written(claim.lane())) > static_cast<std::int64_t>(2 * shm::kRingWords)) {
    context_.report_damage("a block was spent by no lane");
    return false;
  }
  const bool waits = shm::in_place(shm::Safeguard::delayed_slot_reuse);
  return claim.ahead_of(waits ? lanes_.written(claim.lane()) : lanes_.drained(claim.lane())) <= 0;
}

void Stockroom::take_back(std::uint32_t lane, std::uint32_t except) {
  for (std::uint32_t index = 0; index < kept_.size(); ++index) {
    if (index != except && pool_.blocks[index].claim.load() == shm::Claim::of(Stage::claimed, lane).bits) {
      pool_.spend(index, lane, lanes_.drained(lane));
    }
  }
}

Supply::Supply(Context& context, const Lanes& lanes)
    : slots(context, lanes, context.segment.slot_pool), pages(context, lanes, context.segment.page_pool) {
  for (std::uint32_t slot = 0; slot < context.books.slots_seen(); ++slot) {
    if (context.books.hold(slot) != nullptr) slots.keep(slot);
  }
}

}  // namespace allot::engine
