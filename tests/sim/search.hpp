// The two ways to search a scenario's schedules.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "shm/layout/shared.hpp"
#include "tests/sim/scenario.hpp"

namespace allot::sim {

struct Options {
  std::optional<shm::Safeguard> removed;
  bool trace = false;  // prints each access and fault
};

// A search stops at its first failure.
struct Findings {
  std::uint64_t schedules = 0;
  std::uint64_t accesses = 0;
  std::uint64_t fingerprint = 0;  // of every access, in order
  std::map<std::string_view, std::uint64_t> reached;
  std::string failure;
  std::string replay;  // of the last run: "scenario:schedule"
};

Findings search_at_random(const Scenario& scenario, std::uint64_t first_seed, std::uint64_t seeds,
                          const Options& options = {});

// Every schedule that departs at most `bound` times, by a switch or a kill, from taking turns.
Findings search_exhaustively(const Scenario& scenario, unsigned bound, const Options& options = {});
Findings replay_departures(const Scenario& scenario, const std::string& departures, const Options& options);

}  // namespace allot::sim
