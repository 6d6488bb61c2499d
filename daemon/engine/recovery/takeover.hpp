// Settles an operation whose owner is dead, slow or has stopped. It is safe on a live owner, and doing it
// twice, as a restart may, gives the same result.
#pragma once

#include "daemon/engine/recovery/recount.hpp"
#include "daemon/engine/tables/key_keeper.hpp"

namespace allot::engine {

// Revokes the operation, fences all that it names, asks for those counters to be recounted, and returns
// whether it won. From then on its owner can change nothing that is booked.
bool take_over(Context& context, const Counters& counters, Recount& recount, const KeyKeeper& keys,
               const JournalEntry& operation, Fences& fences);

// Fails every CAS that was prepared on this generation of the slot, and returns the word as it then stands.
shm::SlotWord fence_slot(Context& context, std::uint32_t slot, std::uint32_t generation);

}  // namespace allot::engine
