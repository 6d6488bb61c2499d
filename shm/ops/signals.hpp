// Sleeping and waking through futexes in the segment. None of it is on the hot path, and every sleep has a
// timeout, so a lost wake-up costs time and nothing else.
#pragma once

#include <chrono>
#include <cstdint>

#include "shm/layout/header.hpp"

namespace allot::shm {

void futex_wait(const void* word, std::uint32_t expected, std::chrono::microseconds timeout);
void futex_wake(const void* word);

void ring_doorbell(Header& header);
// `seen` was read from `doorbell` before the daemon last looked for work.
void await_doorbell(Header& header, std::uint32_t seen, std::chrono::microseconds timeout);

void announce_progress(Header& header);
// `seen` was read from `progress` before the client last looked for what it awaits.
void await_progress(Header& header, std::uint32_t seen, std::chrono::microseconds timeout);

// The same for a sync, which would otherwise be woken at each step on its way. It rings the doorbell itself.
void announce_sync(Header& header, std::uint64_t ticket);
void await_sync(Header& header, std::uint64_t seen, std::chrono::microseconds timeout);

}  // namespace allot::shm
