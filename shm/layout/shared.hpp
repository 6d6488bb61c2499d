// Every access to the segment goes through the two types here. The simulator switches between actors at
// these calls; in any other build its hooks are empty.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#define ALLOT_INLINE [[gnu::always_inline]] inline
#define ALLOT_LAMBDA __attribute__((always_inline))

namespace allot::shm {

using u128 = unsigned __int128;

// What the simulator takes away, one at a time, to show that it can fail.
enum class Safeguard {
  revoked_check,
  counter_fence,
  slot_fence,
  bucket_fence,
  limit_fence,
  repeated_fence,
  eviction_fence,
  delayed_tail,
  delayed_slot_reuse,
  recount_wait,
  delayed_repair,
  delayed_publication,
  eviction_wait,
  plan_check,
  chain_bump,
  search_recheck,
  archive_first,
  archive_recheck,
  consume_fence,
  lease_check,
  durable_ceiling,
  durable_room,
  retirement_fence,
  retired_journals,
  extent_check,
  restart_fence,
  fresh_clock,
  guarantee_recheck,
  children_first,
  holds_count_as_spent,
  closed_ceiling,
  shard_recheck,
  shard_gather,
  shards_outlive_eviction,
  progress_drain,
  allowance_turn,
  allowance_charge,
  allowance_recount,
  allowance_old_rules,
  durable_return,
};

#ifdef ALLOT_SIMULATION
void before_access(const void* address, bool writes);
bool in_place(Safeguard safeguard);
#else
ALLOT_INLINE void before_access(const void* /*address*/, bool /*writes*/) {}
constexpr bool in_place(Safeguard /*safeguard*/) { return true; }
#endif

template <class T>
class Shared {
 public:
  ALLOT_INLINE T load(std::memory_order order = std::memory_order_acquire) const {
    before_access(this, false);
    return value_.load(order);
  }
  ALLOT_INLINE void store(T value, std::memory_order order = std::memory_order_release) {
    before_access(this, true);
    value_.store(value, order);
  }
  // Relaxed forms, for data that a later release store publishes, and for hints.
  ALLOT_INLINE T peek() const { return load(std::memory_order_relaxed); }
  ALLOT_INLINE void put(T value) { store(value, std::memory_order_relaxed); }
  // Leaves the line shared among its readers when nothing changes.
  void update(T value) {
    if (peek() != value) store(value);
  }
  ALLOT_INLINE bool replace(T expected, T desired) {
    before_access(this, true);
    return value_.compare_exchange_strong(expected, desired);
  }
  T add(T amount) {
    before_access(this, true);
    return value_.fetch_add(amount) + amount;
  }
  T exchange(T value) {
    before_access(this, true);
    return value_.exchange(value);
  }

 private:
  static_assert(std::atomic<T>::is_always_lock_free);
  std::atomic<T> value_;
};

// 128 bits as two numbers. Compilers keep a u128 badly: they spill it, and copy it in one move that stalls on
// the two stores that made it.
struct Halves {
  std::uint64_t low;
  std::uint64_t high;

  Halves() = default;
  ALLOT_INLINE constexpr Halves(std::uint64_t low_half, std::uint64_t high_half)
      : low(low_half), high(high_half) {}
  ALLOT_INLINE constexpr Halves(u128 word)
      : low(static_cast<std::uint64_t>(word)), high(static_cast<std::uint64_t>(word >> 64)) {}
  ALLOT_INLINE constexpr operator u128() const { return u128{high} << 64 | low; }

  [[nodiscard]] ALLOT_INLINE Halves plus(Halves other) const {
    const std::uint64_t sum = low + other.low;
    return {sum, high + other.high + static_cast<std::uint64_t>(sum < low)};
  }
};

// A 128-bit word. Every change to it changes its high half, so two equal readings of that half around a
// reading of the low one are a snapshot, and a load never writes.
class alignas(16) WideWord {
 public:
  ALLOT_INLINE Halves load() const {
    before_access(this, false);
    for (;;) {
      const std::uint64_t high = high_.load(std::memory_order_acquire);
      const std::uint64_t low = low_.load(std::memory_order_acquire);
      if (high_.load(std::memory_order_acquire) == high) [[likely]] {
        return {low, high};
      }
    }
  }
  // For the expected word of a CAS, which fails if the halves are torn.
  ALLOT_INLINE Halves guess() const {
    const std::uint64_t upper = high();
    before_access(this, false);
    return {low_.load(std::memory_order_acquire), upper};
  }
  ALLOT_INLINE std::uint64_t high() const {
    before_access(this, false);
    return high_.load(std::memory_order_acquire);
  }

  // A full barrier, whether or not it succeeds.
  ALLOT_INLINE bool replace(Halves expected, Halves desired) {
    before_access(this, true);
#ifdef __x86_64__
    // Written out because ThreadSanitizer turns the builtin into a lock that other processes cannot see.
    bool replaced = false;
    asm volatile("lock cmpxchg16b %1"
                 : "=@ccz"(replaced), "+m"(*this), "+a"(expected.low), "+d"(expected.high)
                 : "b"(desired.low), "c"(desired.high)
                 : "memory");
    return replaced;
#else
    return __sync_bool_compare_and_swap(reinterpret_cast<u128*>(this), u128{expected}, u128{desired});
#endif
  }

  // For a change that leaves the low half alone. It is half the cost.
  ALLOT_INLINE bool replace_high(Halves expected, Halves desired) {
    before_access(this, true);
    return high_.compare_exchange_strong(expected.high, desired.high);
  }

  // For a word that nobody else can be changing. The high half goes first, so that no reader pairs the old
  // high half with the new low one.
  ALLOT_INLINE void reset(Halves value) {
    before_access(this, true);
    high_.store(value.high, std::memory_order_release);
    low_.store(value.low, std::memory_order_release);
  }

 private:
  std::atomic<std::uint64_t> low_;
  std::atomic<std::uint64_t> high_;
};
static_assert(sizeof(WideWord) == 16 && std::endian::native == std::endian::little);

ALLOT_INLINE void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

ALLOT_INLINE void spin([[maybe_unused]] unsigned times) {
#ifndef ALLOT_SIMULATION
  for (; times > 0; --times) relax();
#endif
}

ALLOT_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }
// For lines that stream past, so that they do not push the records out of the cache.
ALLOT_INLINE void prefetch_once(const void* address) { __builtin_prefetch(address, 0, 0); }
ALLOT_INLINE void prefetch_to_write(const void* address) { __builtin_prefetch(address, 1); }

}  // namespace allot::shm
