#pragma once

#include "daemon/engine/state/journal_entry.hpp"

namespace allot::engine {

// False if the words at `position` of `page` are not an entry. It checks form and range, not the ledger
// state.
bool read_operation(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position,
                    shm::JournalWord* page, JournalEntry& out);

}  // namespace allot::engine
