// The memory that the storm's processes share. Nothing in it comes from Allot's own counting.
#pragma once

#include "tests/system/storm/plan.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>

namespace allot::storm {

using Count = std::atomic<std::uint64_t>;
using Text = std::array<char, 48>;

// Written down before an operation that spends or frees, so that whoever next has the seat can repeat it. A
// repeat must get the first attempt's answer, so every tally ends up exact.
struct Intention {
  enum class Kind { commit, consume, free };
  struct Part {
    unsigned leaf;
    std::uint64_t amount;
    std::uint64_t total_after;
  };
  Kind kind;
  Text id_or_key;
  unsigned count;
  std::array<Part, 3> parts;
};

// The place of one client, and of each that replaces it.
struct Seat {
  enum class Stage { idle, in_doubt, tallying };
  std::atomic<Stage> stage;
  Intention intention;
  std::array<Count, kLeaves> committed;
  std::array<Count, kLeaves> freed;
  // A consume with no key cannot be repeated, so its units are known only to lie between these.
  std::array<Count, kLeaves> surely_consumed;
  std::array<Count, kLeaves> perhaps_consumed;
  Count grants;
  Count uncounted_grants;  // at most: a consume that fails does not say whether it had reserved
  Count refusals;
  Count doubts_resolved;
  std::atomic<bool> is_working;
  std::atomic<bool> is_still;
};

struct Board {
  static constexpr unsigned kShortLivedSeats = 3;
  std::array<Seat, kShortLivedSeats + 2> seats;

  // By the director.
  std::atomic<bool> hold_still;
  std::atomic<bool> is_over;
  Count valve_turns;  // odd from when the valve's limit of 0 is acknowledged until it is about to be lifted

  // Each is a hold on `jobs` that certainly stands: the wall time until which it does << 8 | its amount.
  std::array<Count, 2 * kJobsAtOnce> job_witnesses;
  Count most_jobs_witnessed;
  Count next_key;

  Count client_kills;
  Count client_kills_at_work;
  Count client_pauses;
  Count faults;

  void fault(const std::string& what) {
    constexpr std::uint64_t kFaultsShown = 20;
    if (faults++ < kFaultsShown) std::fprintf(stderr, "FAULT: %s\n", what.c_str());
  }
};

class Dice {
 public:
  explicit Dice(std::uint64_t seed)
      : engine_(static_cast<std::uint32_t>(seed * 0x9e37'79b9'7f4a'7c15 >> 32)) {}
  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }
  std::chrono::microseconds up_to(std::chrono::microseconds span) {
    return std::chrono::microseconds(1 + below(span.count()));
  }
  void sleep_up_to(std::chrono::microseconds span) { std::this_thread::sleep_for(up_to(span)); }
  std::uint64_t seed() { return engine_(); }

 private:
  std::minstd_rand engine_;
};

}  // namespace allot::storm
