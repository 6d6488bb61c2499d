#pragma once

#include "daemon/engine/state/journal_entry.hpp"

namespace allot::engine {

// False if the words at `position` of `page` are not an entry. It checks form and range; whether an item's
// quota exists is for the ledger state to say.
bool read_operation(const shm::Segment& segment, std::uint32_t journal, std::uint64_t position,
                    shm::JournalWord* page, JournalEntry& out);

}  // namespace allot::engine
