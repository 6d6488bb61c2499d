// The keys of reservations that have ended are too many for the ledger state and its checkpoints. They are
// read from the ledger's events when a new segment needs them.
#pragma once

#include <absl/functional/function_ref.h>

#include "ledger/log/reader.hpp"
#include "ledger/quota/events.hpp"
#include "ledger/quota/sealing.hpp"

namespace allot::ledger {

// Shows `visit` each key that ended at or after `since_ms`, in the ledger's order. Throws what log::Reader
// throws.
void find_ended_keys(log::Reader& reader, const Keys& keys, std::uint64_t since_ms,
                     absl::FunctionRef<void(const KeyRestored&)> visit);

}  // namespace allot::ledger
