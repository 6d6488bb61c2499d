#include "daemon/engine/recovery/takeover.hpp"

namespace allot::engine {
namespace {

// Its owner decides with the same CAS, and writes `won` in no other way.
bool fence_consume(const JournalEntry& operation) {
  shm::JournalWord& head = operation.words[0];
  if (shm::in_place(shm::Safeguard::consume_fence))
    head.replace(operation.head.with(shm::EntryResult::open).bits,
                 operation.head.with(shm::EntryResult::stopped).bits);
  return shm::EntryHead{head.load()}.result() == shm::EntryResult::won;
}

}  // namespace

shm::SlotWord fence_slot(Context& context, std::uint32_t index, std::uint32_t generation) {
  shm::Slot& slot = context.segment.slots[index];
  if (shm::in_place(shm::Safeguard::slot_fence)) {
    // Neither CAS is repeated: whoever beats one has changed the word, which is all that a fence does.
    slot.void_if_pending(generation);
    const shm::SlotWord word{slot.word.load()};
    if (word.is(generation, shm::SlotState::held))
      slot.word.replace(word.bits, word.fenced(word.deadline_ms()).bits);
  }
  return {slot.word.load()};
}

bool take_over(Context& context, const Counters& counters, Recount& recount, const KeyKeeper& keys,
               const JournalEntry& operation, Fences& fences) {
  ++context.tally.takeovers;
  shm::Shared<std::uint64_t>& revoked = context.segment.journals[operation.journal].revoked;
  revoked.exchange(std::max(revoked.load(), operation.number));

  for (const EntryItem& entry_item : operation.entry_items()) {
    // Only a reserve on a plan that has since closed fails this, and it has taken no step.
    if (!context.ledger_state.fits(booked(entry_item.item))) continue;
    for_each_level(context.ledger_state, entry_item.item, [&](std::uint32_t quota, unsigned, shm::Kind kind) {
      const std::uint32_t number = counters.used_by(entry_item.item, quota);
      if (!shm::is_counted(kind) || fences.contains(number)) return;
      shm::WideWord& counter = counters.record(number).counter;
      const bool fenced = shm::in_place(shm::Safeguard::counter_fence);
      fences[number] =
          shm::RecordedVersion::of(fenced ? shm::fence(counter) : shm::version_of(counter.load()) + 1);
      recount.request(quota, Recount::Why::suspicion);
    });
  }
  const shm::EntryKind kind = operation.head.kind();
  if (kind == shm::EntryKind::consume) return fence_consume(operation);
  if (kind != shm::EntryKind::reserve && kind != shm::EntryKind::settlement && kind != shm::EntryKind::extend)
    return true;
  if (operation.head.keyed() && shm::in_place(shm::Safeguard::bucket_fence))
    keys.fence(shared(*operation.hold.key));

  const std::uint32_t generation = operation.hold.id.generation;
  const shm::SlotWord word = fence_slot(context, operation.head.slot(), generation);
  if (word.generation() != generation) return false;
  return kind == shm::EntryKind::reserve ? word.state() >= shm::SlotState::held
                                         : word.ended_by(operation.journal, operation.number);
}

}  // namespace allot::engine
