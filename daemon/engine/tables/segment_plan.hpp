// Which segment a daemon should run on: the one that the last daemon left, or a new one.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

// The memory that a segment is laid out for. It follows nothing that changes from one start to the next.
std::uint64_t memory_planned_for(const config::SegmentSettings& settings, std::uint64_t default_memory);
// How far the ledger state reaches into the tables of quotas and slots.
shm::Extents extents_in_use(const ledger::LedgerState& ledger_state);
// What the config allows, and more where the ledger state has something in use beyond it.
shm::Geometry geometry_for(const config::Config& config, const ledger::LedgerState& ledger_state,
                           std::uint64_t default_memory);

shm::Identity new_identity(const config::Config& config, const ledger::LedgerState& ledger_state, Host& host);

// Whether this is the ledger's segment, and no further on than the ledger: only then is every operation
// either in the ledger or still in its journal.
bool continues_ledger(const shm::Segment& segment, const Recorder& recorder);

}  // namespace allot::engine
