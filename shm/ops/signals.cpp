#include "shm/ops/signals.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace allot::shm {

#ifndef ALLOT_SIMULATION
void futex_wait(const void* word, std::uint32_t expected, std::chrono::microseconds timeout) {
  if (timeout.count() <= 0) return;
  const timespec span{.tv_sec = timeout.count() / 1'000'000, .tv_nsec = timeout.count() % 1'000'000 * 1000};
  syscall(SYS_futex, word, FUTEX_WAIT, expected, &span, nullptr, 0);
}
#endif

void futex_wake([[maybe_unused]] const void* word) {
#ifndef ALLOT_SIMULATION
  syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
#endif
}

// In both pairs the sleeper raises its flag and then compares the word, while the waker changes the word and
// then reads the flag. All four are sequentially consistent, so one of them sees the other.

void ring_doorbell(Header& header) {
  header.doorbell.add(1);
  if (header.daemon_asleep.exchange(0) != 0) futex_wake(&header.doorbell);
}

void await_doorbell(Header& header, std::uint32_t seen, std::chrono::microseconds timeout) {
  header.daemon_asleep.exchange(1);
  futex_wait(&header.doorbell, seen, timeout);
  header.daemon_asleep.put(0);
}

void announce_progress(Header& header) {
  header.progress.add(1);
  if (header.client_asleep.exchange(0) != 0) futex_wake(&header.progress);
}

void await_progress(Header& header, std::uint32_t seen, std::chrono::microseconds timeout) {
  header.client_asleep.exchange(1);
  ring_doorbell(header);
  futex_wait(&header.progress, seen, timeout);
}

// The futex is the word's low half.

void announce_sync(Header& header, std::uint64_t ticket) {
  header.sync_done.store(ticket);
  futex_wake(&header.sync_done);
}

void await_sync(Header& header, std::uint64_t seen, std::chrono::microseconds timeout) {
  futex_wait(&header.sync_done, static_cast<std::uint32_t>(seen), timeout);
}

}  // namespace allot::shm
