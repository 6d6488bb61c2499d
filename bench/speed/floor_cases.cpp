// The floor: one bare 128-bit CAS for each counter that a call must change, with no limit and no ledger.
#include <array>

#include "bench/speed/case.hpp"
#include "bench/speed/draws.hpp"

namespace allot::bench {
namespace {

__extension__ using Word = unsigned __int128;

// Committed in the low half and reserved in the high one, on a cache line of its own.
struct alignas(64) Counter {
  void add(std::uint64_t committed, std::uint64_t reserved) {
    for (;;) {
      const Word seen = *static_cast<volatile Word*>(&word);
      if (__sync_bool_compare_and_swap(&word, seen, seen + committed + (Word{reserved} << 64))) return;
    }
  }

  Word word = 0;
};

// A reserve changes the pool and `Taken` of the tenant's counters, and its commit the pool and `Settled`.
template <std::size_t Taken, std::size_t Settled>
Figures overlapping_floor() {
  const std::vector<Draw> draws = draw_calls(scaled(kCalls), 1);
  Counter pool;
  std::vector<std::array<Counter, Taken>> tenants(kTenants);
  std::array<std::uint32_t, kInFlight> holders{};
  const auto run = [&] {
    for (std::size_t oldest = 0; const Draw& draw : draws) {
      pool.add(draw.used, -kEstimate);
      for (std::size_t level = 0; level < Settled; ++level)
        tenants[holders[oldest]][level].add(draw.used, -kEstimate);
      pool.add(0, kEstimate);
      for (Counter& counter : tenants[draw.tenant]) counter.add(0, kEstimate);
      holders[oldest] = draw.tenant;
      if (++oldest == kInFlight) oldest = 0;
    }
  };
  run();
  return rate_of(draws.size(), timed(run));
}

Figures rate_floor() {
  const std::vector<Draw> draws = draw_calls(scaled(3 * kCalls), 1);
  std::vector<Counter> rates(kTenants);
  const auto run = [&] {
    for (const Draw& draw : draws) rates[draw.tenant].add(1, 0);
  };
  run();
  return rate_of(draws.size(), timed(run));
}

}  // namespace

void add_floor_cases() {
  add_case("floor/gateway", overlapping_floor<3, 2>);  // a commit of all that it took leaves the rate alone
  add_case("floor/nested", overlapping_floor<2, 2>);
  add_case("floor/rate", rate_floor);
}

}  // namespace allot::bench
