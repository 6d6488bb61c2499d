// The floor, and the obvious way to share counters between processes. Neither keeps a ledger or expires
// anything.
#include <fmt/core.h>
#include <pthread.h>

#include <array>
#include <boost/interprocess/anonymous_shared_memory.hpp>

#include "bench/speed/workload.hpp"
#include "shm/counter.hpp"

namespace allot::bench {
namespace {

constexpr std::uint64_t kPeerPairs = 4'000'000;

struct alignas(64) Level {
  shm::WideWord word;
  std::uint64_t committed;
  std::uint64_t reserved;
};

struct Counters {
  std::array<Level, 3> levels;
  pthread_mutex_t mutex;
};

ALLOT_INLINE void add(shm::WideWord& word, shm::u128 delta) {
  for (shm::u128 seen = word.load(); !word.replace(seen, seen + delta);) seen = word.load();
}

template <unsigned Levels>
void floor_pairs(benchmark::State& state) {
  const auto region = boost::interprocess::anonymous_shared_memory(sizeof(Counters));
  auto& levels = static_cast<Counters*>(region.get_address())->levels;
  time_operations(state, kPeerPairs, [&] {
    for (std::uint64_t pair = 0; pair < kPeerPairs; ++pair) {
      for (unsigned level = 0; level < Levels; ++level) add(levels[level].word, shm::taking(kEstimate));
      for (unsigned level = 0; level < Levels; ++level)
        add(levels[level].word, shm::giving_back(kEstimate, used_by(pair)));
    }
  });
}

template <unsigned Levels>
void mutex_pairs(benchmark::State& state) {
  const auto region = boost::interprocess::anonymous_shared_memory(sizeof(Counters));
  Counters& counters = *static_cast<Counters*>(region.get_address());
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&counters.mutex, &attributes);
  const std::span<Level, Levels> levels(counters.levels.data(), Levels);
  time_operations(state, kPeerPairs, [&] {
    for (std::uint64_t pair = 0; pair < kPeerPairs; ++pair) {
      pthread_mutex_lock(&counters.mutex);
      for (const Level& level : levels)
        require(level.committed + level.reserved + kEstimate <= kAmpleLimit, "refused");
      for (Level& level : levels) level.reserved += kEstimate;
      pthread_mutex_unlock(&counters.mutex);
      pthread_mutex_lock(&counters.mutex);
      for (Level& level : levels) {
        level.reserved -= kEstimate;
        level.committed += used_by(pair);
      }
      pthread_mutex_unlock(&counters.mutex);
    }
  });
}

}  // namespace

void add_local_peers() {
  add_case("floor/1", floor_pairs<1>);
  add_case("floor/3", floor_pairs<3>);
  add_case("mutex/1", mutex_pairs<1>);
  add_case("mutex/3", mutex_pairs<3>);
}

}  // namespace allot::bench
