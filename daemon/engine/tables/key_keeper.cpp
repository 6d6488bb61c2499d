#include "daemon/engine/tables/key_keeper.hpp"

#include <spdlog/spdlog.h>

#include "ledger/search/ended_keys.hpp"
#include "shm/ops/keys.hpp"

namespace allot::engine {

void KeyKeeper::restore() {
  archive_.start();
  for (std::uint32_t index = 0; index < context_.ledger_state.slots_seen(); ++index) {
    const ledger::LiveHold* hold = context_.ledger_state.hold(index);
    if (hold == nullptr || !hold->key) continue;
    shm::Slot& slot = context_.segment.slots[index];
    slot.set_key(shared(*hold->key));
    shm::Shared<std::uint64_t>& chain = context_.segment.chain_of(shared(*hold->key));
    const shm::ChainHead head{chain.peek()};
    slot.next_in_chain.put(head.first());
    chain.store(head.next(index + 1).bits);
  }
  if (context_.ledger_state.last_key_ms() == 0 || context_.ledger_state.last_key_ms() < retained_since_ms())
    return;
  context_.recorder.flush();
  try {
    log::Reader reader = context_.recorder.reader();
    ledger::find_ended_keys(
        reader, context_.recorder.keys(), retained_since_ms(), [&](const ledger::KeyRestored& key) {
          growth_.grow_regardless(kKeyTable, archive_.chunks() + archive_.spare_chunks_for(1));
          archive_.add(shared(key.use), shared(key.id), shared(key.settlement), key.ended_ms);
        });
  } catch (const NoRoom&) {
    throw;
  } catch (const std::runtime_error& error) {
    spdlog::error("some keys are forgotten early, since the ledger that has them cannot be read: {}",
                  error.what());
  }
  // Or each new segment would be found damaged in its turn.
  if (!context_.damage.empty())
    throw std::runtime_error("the keys that the ledger has do not fit; raise max_memory in [segment]");
}

void KeyKeeper::take_up() {
  for (shm::Shared<std::uint64_t>& chain : context_.segment.key_chains) bump(chain);
  archive_.take_up();
}

void KeyKeeper::on_settlement(const shm::KeyClaim& key, const shm::HoldId& id, shm::SlotState settlement) {
  if (arrived_ - finished_ == waiting_.size()) finish(waiting_[finished_++ % waiting_.size()]);
  waiting_[arrived_++ % waiting_.size()] = {key, id, settlement};
  shm::prefetch_key(context_.segment, archive_.index_chunk_of(key), key);
  shm::prefetch(&context_.segment.slots[id.slot].next_in_chain);
}

void KeyKeeper::remember_commit(const shm::KeyClaim& key, const shm::HoldId& id) {
  if (!growth_.grow(kKeyTable, archive_.chunks() + spare_chunks_ + 1)) return;
  context_.recorder.record(ledger::KeyRestored{booked(key),
                                               {id.slot, id.generation, id.created_ms},
                                               0,
                                               ledger::SettlementKind::committed,
                                               context_.now.ms});
  archive_.add(key, id, shm::SlotState::committed, context_.now.ms);
}

void KeyKeeper::finish_settlements() {
  while (finished_ != arrived_) finish(waiting_[finished_++ % waiting_.size()]);
}

void KeyKeeper::finish(const Settlement& settlement) {
  if (!shm::in_place(shm::Safeguard::archive_first)) unlink(settlement.id.slot, settlement.key);
  archive_.add(settlement.key, settlement.id, settlement.state, context_.now.ms);
  unlink(settlement.id.slot, settlement.key);
}

std::uint64_t KeyKeeper::retained_since_ms() const {
  return saturating_sub(context_.now.ms, static_cast<std::uint64_t>(context_.config->keys.retention.count()));
}

void KeyKeeper::forget_old() {
  archive_.forget_older_than(retained_since_ms());
  const std::deque<ledger::FreeKeyUsed>& of_frees = context_.ledger_state.free_keys();
  ledger::KeysForgotten forgotten{};
  while (forgotten.of_frees < of_frees.size() && of_frees[forgotten.of_frees].time_ms < retained_since_ms())
    ++forgotten.of_frees;
  if (forgotten.of_frees != 0) context_.recorder.record(forgotten);
}

bool KeyKeeper::make_room(std::uint64_t slots) {
  constexpr std::uint64_t kShortestReserve = shm::kOperationWords + shm::kKeyWords + 3;
  const std::uint64_t unbooked = context_.segment.pages.size() * shm::kPageWords / kShortestReserve;
  const std::uint64_t more_keys = std::min(slots, context_.ledger_state.keyed_holds() + unbooked);
  spare_chunks_ = archive_.spare_chunks_for(more_keys);
  if (!growth_.grow(kKeyTable, archive_.chunks() + spare_chunks_)) return false;
  archive_.make_sure_of(more_keys);
  return true;
}

// Losing the race bumps the version as well.
void KeyKeeper::bump(shm::Shared<std::uint64_t>& chain) {
  const shm::ChainHead head{chain.load()};
  chain.replace(head.bits, head.next(head.first()).bits);
}

// The slot may never have been linked, or an earlier daemon may have unlinked it.
void KeyKeeper::unlink(std::uint32_t slot, const shm::KeyClaim& key) {
  const std::span<shm::Slot> slots = context_.segment.slots;
  shm::Shared<std::uint64_t>& chain = context_.segment.chain_of(key);
  const shm::ChainHead head{chain.load()};
  if (head.first() == slot + 1 && chain.replace(head.bits, head.next(slots[slot].next_in_chain.load()).bits))
    return;

  // If that CAS lost, another slot has been linked in front.
  std::uint32_t link = shm::ChainHead{chain.load()}.first();
  for (std::size_t walked = 0; link != 0; ++walked) {
    if (link > slots.size() || link == slot + 1 || walked == slots.size())
      return context_.report_damage("a key chain is broken");
    shm::Shared<std::uint32_t>& next = slots[link - 1].next_in_chain;
    link = next.load();
    if (link != slot + 1) continue;
    next.store(slots[slot].next_in_chain.load());
    if (shm::in_place(shm::Safeguard::chain_bump)) bump(chain);
    return;
  }
}

}  // namespace allot::engine
