// ALLOT_SIM_SEEDS, ALLOT_SIM_FIRST_SEED and ALLOT_SIM_BOUND widen the searches; ALLOT_SIM_REPLAY traces one
// run.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "tests/sim/search.hpp"

namespace allot::sim {

void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

namespace {

using shm::Safeguard;

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

const Scenario& scenario_named(std::string_view name) {
  for (const auto* scenarios : {&small_scenarios(), &large_scenarios()}) {
    const auto found = std::ranges::find(*scenarios, name, &Scenario::name);
    if (found != scenarios->end()) return *found;
  }
  throw std::invalid_argument("no scenario is named " + std::string(name));
}

Findings replay(const std::string& label, const Options& options) {
  const Scenario& scenario = scenario_named(label.substr(0, label.find(':')));
  const std::string schedule = label.substr(label.find(':') + 1);
  return scenario.menu.empty() ? replay_departures(scenario, schedule, options)
                               : search_at_random(scenario, std::stoull(schedule), 1, options);
}

void expect_sound(const Scenario& scenario, const Findings& findings) {
  std::cout << findings.schedules << " schedules, " << findings.accesses << " accesses\n";
  ASSERT_EQ(findings.failure, "") << "replay with ALLOT_SIM_REPLAY=" << findings.replay;
  for (const std::string& branch : scenario.must_reach)
    EXPECT_TRUE(findings.reached.contains(branch)) << "never reached: " << branch;
}

class SmallScenario : public testing::TestWithParam<Scenario> {};

TEST_P(SmallScenario, KeepsEveryPromiseUnderEverySchedule) {
  const auto bound = static_cast<unsigned>(setting("ALLOT_SIM_BOUND", GetParam().departures));
  expect_sound(GetParam(), search_exhaustively(GetParam(), std::min(bound, GetParam().most_departures)));
}

INSTANTIATE_TEST_SUITE_P(Simulator, SmallScenario, testing::ValuesIn(small_scenarios()),
                         testing::PrintToStringParamName());

class LargeScenario : public testing::TestWithParam<Scenario> {};

TEST_P(LargeScenario, KeepsEveryPromiseUnderRandomSchedules) {
  // Fewer of the longer runs.
  const std::uint64_t seeds =
      setting("ALLOT_SIM_SEEDS", GetParam().seeds) * Scenario().most_steps / GetParam().most_steps;
  expect_sound(GetParam(), search_at_random(GetParam(), setting("ALLOT_SIM_FIRST_SEED", 0), seeds));
}

INSTANTIATE_TEST_SUITE_P(Simulator, LargeScenario, testing::ValuesIn(large_scenarios()),
                         testing::PrintToStringParamName());

struct Removal {
  const char* name;
  Safeguard safeguard;
  const char* scenario;
};

void PrintTo(const Removal& removal, std::ostream* out) {
  *out << removal.name << "_in_" << removal.scenario;
}

class WithoutSafeguard : public testing::TestWithParam<Removal> {};

TEST_P(WithoutSafeguard, APromiseIsBroken) {
  const Scenario& scenario = scenario_named(GetParam().scenario);
  const Options options{.removed = GetParam().safeguard};
  const Findings findings =
      scenario.menu.empty() ? search_exhaustively(scenario, std::min(2U, scenario.most_departures), options)
                            : search_at_random(scenario, 0, 30'000, options);
  ASSERT_NE(findings.failure, "");
  std::cout << findings.replay << " (schedule " << findings.schedules << "): " << findings.failure << "\n";
  EXPECT_EQ(replay(findings.replay, options).failure, findings.failure);
  EXPECT_EQ(replay(findings.replay, {}).failure, "");
}

#define REMOVAL(safeguard, scenario) \
  Removal { #safeguard, Safeguard::safeguard, scenario }
constexpr std::array kRemovals = {
    REMOVAL(revoked_check, "last_units"),
    REMOVAL(counter_fence, "last_units"),
    REMOVAL(slot_fence, "last_units"),
    REMOVAL(bucket_fence, "one_key"),
    REMOVAL(limit_fence, "limit_lowered"),
    REMOVAL(eviction_fence, "eviction_and_reserve"),
    REMOVAL(delayed_tail, "churn"),
    REMOVAL(delayed_slot_reuse, "churn"),
    REMOVAL(recount_wait, "holds"),
    REMOVAL(delayed_repair, "windows"),
    REMOVAL(delayed_publication, "templates"),
    REMOVAL(eviction_wait, "templates"),
    REMOVAL(plan_check, "templates"),
    REMOVAL(chain_bump, "search_across_a_reused_slot"),
    REMOVAL(search_recheck, "search_across_a_reused_slot"),
    REMOVAL(archive_first, "replay_while_archived"),
    REMOVAL(archive_recheck, "search_across_a_reused_chunk"),
    REMOVAL(consume_fence, "last_units_consumed"),
    REMOVAL(lease_check, "churn"),
    REMOVAL(durable_ceiling, "power_loss"),
    REMOVAL(holds_count_as_spent, "strict_pool_past_its_ceiling"),
    REMOVAL(durable_room, "strict_frees"),
    REMOVAL(retirement_fence, "retirement_and_commit"),
    REMOVAL(retired_journals, "retirement_and_a_new_lane"),
    REMOVAL(extent_check, "growth"),
    REMOVAL(repeated_fence, "pool_lowered"),
    REMOVAL(restart_fence, "limit_reloaded"),
    REMOVAL(progress_drain, "streamed_calls"),
    REMOVAL(fresh_clock, "commit_past_a_boundary"),
    REMOVAL(guarantee_recheck, "guarantees"),
    REMOVAL(children_first, "guarantees"),
    REMOVAL(closed_ceiling, "lent_rates"),
    REMOVAL(shard_recheck, "shard_limits"),
    REMOVAL(shard_gather, "shard_lowering"),
    REMOVAL(limit_fence, "shard_limit_lowered"),
    REMOVAL(shards_outlive_eviction, "shard_templates"),
    REMOVAL(limit_fence, "lent_quotas"),
    REMOVAL(durable_ceiling, "lent_power_loss"),
    REMOVAL(durable_return, "lent_power_loss"),
    REMOVAL(allowance_turn, "lent_windows"),
    REMOVAL(allowance_charge, "lent_charges"),
    REMOVAL(allowance_recount, "lent_charges"),
    REMOVAL(allowance_old_rules, "lent_reloads"),
};

constexpr bool removes_all_up_to(Safeguard last) {
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (std::ranges::count(kRemovals, static_cast<Safeguard>(value), &Removal::safeguard) == 0) return false;
  }
  return true;
}
static_assert(removes_all_up_to(Safeguard::durable_return));

INSTANTIATE_TEST_SUITE_P(Simulator, WithoutSafeguard, testing::ValuesIn(kRemovals),
                         testing::PrintToStringParamName());

TEST(Simulator, ASeedGivesTheSameAccessesEveryTime) {
  std::vector<std::vector<char>> ballast;
  for (const Scenario& scenario : large_scenarios()) {
    const std::uint64_t fingerprint = search_at_random(scenario, 1, 3).fingerprint;
    for (int repeat = 0; repeat < 6; ++repeat) {
      // A hash table's order follows its address, so each repeat gets other addresses.
      for (std::size_t block = 0; block < 4096; ++block) ballast.emplace_back(16 + block % 32 * 16);
      EXPECT_EQ(search_at_random(scenario, 1, 3).fingerprint, fingerprint) << scenario.name;
    }
    EXPECT_NE(search_at_random(scenario, 4, 3).fingerprint, fingerprint) << scenario.name;
  }
}

TEST(Simulator, Replay) {
  const char* label = std::getenv("ALLOT_SIM_REPLAY");
  if (label == nullptr) GTEST_SKIP() << "set ALLOT_SIM_REPLAY to trace one run";
  EXPECT_EQ(replay(label, {.trace = true}).failure, "");
}

}  // namespace
}  // namespace allot::sim
