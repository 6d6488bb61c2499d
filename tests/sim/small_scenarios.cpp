// Races of two or three operations, for the exhaustive search.
#include "tests/sim/steps.hpp"

namespace allot::sim {

namespace {

// Enough keyed reserves in the other chain to come round to every free slot.
Script key_churn() {
  Script script;
  for (unsigned key = 2; key <= 14; key += 2)
    script.insert(script.end(), {idle(45), keyed(key, reserve("q", 1)), release(), {Act::leave}});
  return script;
}

// Enough keys in the other chain to replace the archive's index, and use its chunk again.
Script archive_churn() {
  Script script;
  for (unsigned key = 2; key <= 16; key += 2) script.push_back(keyed(key, consume("q", 1)));
  script.insert(script.end(), {idle(1), idle(1)});
  return script;
}

// More than half a ring, with no nap in which the daemon could drain it.
Script flood() {
  Script script(260, extend(500));
  for (unsigned count = 0; count < 12; ++count) script.push_back(consume("q", 0));
  return script;
}

}  // namespace

const std::vector<Scenario>& small_scenarios() {
  static const std::string kPlain = quota("q", "limit = 5");
  static const std::vector<Scenario> kScenarios = {
      {.name = "last_units",
       .configs = {kPlain},
       .scripts = {{reserve("q", 3)}, {reserve("q", 3)}},
       .must_reach = {"over the limit", "voided by the daemon", "counter repaired"}},
      {.name = "one_key",
       .configs = {kPlain},
       .scripts = {{keyed(1, reserve("q", 3))}, {keyed(1, reserve("q", 3))}},
       .must_reach = {"replay of a hold", "voided by a client"}},
      {.name = "commit_above_the_hold_or_release",
       .configs = {quota("q", "limit = 5\noverrun = 'charge'")},
       .prologue = {reserve("q", 3)},
       .scripts = {{commit(4)}, {anyones(release())}},
       .must_reach = {"lost the race to end", "committed above the hold"}},
      {.name = "extend_or_expire",
       .configs = {kPlain},
       .prologue = {reserve("q", 3, 20)},
       .scripts = {{extend(500)}},
       .departures = 2,
       .must_reach = {"extended", "lost the race to end"}},
      {.name = "limit_lowered",
       .configs = {kPlain},
       .prologue = {set_limit("q", 2)},
       .scripts = {{reserve("q", 3)}},
       .departures = 2,
       .must_reach = {"granted", "tried again"}},
      {.name = "shard_limit_lowered",
       .configs = {quota("q", "limit = 24\nshards = 2")},
       .prologue = {set_limit("q", 13)},
       .scripts = {{reserve("q", 12), idle(1), reserve("q", 2)}, {reserve("q", 5), reserve("q", 6)}},
       .faults = {.kills = false},
       .must_reach = {"granted on a shard", "over the limit"}},
      {.name = "limit_reloaded",
       .configs = {kPlain, quota("q", "limit = 2")},
       .prologue = {{Act::reload}},
       .scripts = {{reserve("q", 3)}},
       .departures = 2,
       .must_reach = {"reloaded", "segment kept"}},
      {.name = "search_across_a_reused_slot",
       .configs = {kPlain},
       .prologue = {keyed(1, reserve("q", 1)), keyed(3, reserve("q", 1)), release(),
                    keyed(5, reserve("q", 1))},
       .scripts = {{keyed(3, reserve("q", 1)), keyed(1, reserve("q", 1))}, key_churn()},
       .faults = {.kills = false},
       .most_departures = 1,
       .must_reach = {"replay of a hold"}},
      {.name = "search_across_a_reused_chunk",
       .configs = {quota("q", "limit = 50") + "[keys]\ncapacity = 20\nretention = '900ms'\n"},
       .prologue = {keyed(1, consume("q", 1)), keyed(3, consume("q", 1)), {Act::sync}},
       .scripts = {{keyed(1, consume("q", 1)), keyed(3, consume("q", 1))}, archive_churn()},
       .faults = {.kills = false},
       .most_departures = 1,
       .must_reach = {"consume replayed", "index of keys replaced"}},
      {.name = "replay_while_archived",
       .configs = {quota("q", "limit = 5") + "[keys]\nretention = '900ms'\n"},
       .prologue = {keyed(1, reserve("q", 1)), commit()},
       .scripts = {{idle(1), keyed(1, reserve("q", 1))}},
       .must_reach = {"replay of a settlement"}},
      {.name = "last_units_consumed",
       .configs = {quota("p", "limit = 9") + quota("p/a", "limit = 5")},
       .scripts = {{consume("p/a", 3)}, {consume("p/a", 3)}},
       .must_reach = {"consume given back", "consume stopped by the daemon", "counter repaired"}},
      {.name = "rollover_and_consume",
       .configs = {quota("p", "limit = 8\nwindow = '100ms'") + quota("p/a", "limit = 4")},
       .prologue = {consume("p", 2), idle(50)},
       .scripts = {{consume("p/a", 3)}, {consume("p/a", 3), idle(1), consume("p", 6)}},
       .must_reach = {"window turned", "consume given back"}},
      {.name = "three_names",
       .configs = {quota("tokens", "limit = 9") + quota("requests", "rate = '1/s'\nburst = 7") +
                   quota("calls", "kind = 'concurrency'\nlimit = 5")},
       .scripts = {{reserve_all({"tokens", "requests", "calls"}, 3), commit(1)},
                   {reserve_all({"calls", "requests", "tokens"}, 3)}},
       .must_reach = {"over the limit", "tried again", "ended though revoked"}},
      {.name = "flooded_journal",
       .configs = {kPlain},
       .prologue = {reserve("q", 1)},
       .scripts = {flood()},
       .most_departures = 0,
       .must_reach = {"journal full"}},
      {.name = "free_and_commit",
       .configs = {kPlain},
       .prologue = {reserve("q", 2), commit(), reserve("q", 3), free_up("q", 2)},
       .scripts = {{commit()}},
       .departures = 2,
       .must_reach = {"freed", "taken over"}},
      {.name = "rollover_and_commit",
       .configs = {quota("q", "limit = 5\nwindow = '100ms'")},
       .prologue = {reserve("q", 2), commit(), reserve("q", 3), idle(50)},
       .scripts = {{commit()}},
       .departures = 2,
       .must_reach = {"window turned", "taken over"}},
      {.name = "commit_past_a_boundary",
       .configs = {quota("q", "limit = 5\nwindow = '1s'")},
       .prologue = {reserve("q", 3)},
       .scripts = {{idle(1), after(1000, commit())}},
       .must_reach = {"window turned"}},
      {.name = "eviction_and_reserve",
       .configs = {quota("*", "limit = 5")},
       .prologue = {reserve("q", 1), release(), idle(1)},
       .scripts = {{reserve("q", 3)}},
       .must_reach = {"evicted", "tried again"}},
      {.name = "retirement_and_commit",
       .configs = {kPlain},
       .prologue = {reserve("q", 3), {Act::rebuild}},
       .scripts = {{commit()}},
       .faults = {.late_opens = true},
       .must_reach = {"opened unseen", "segment retired", "retired at a start"}},
      {.name = "retirement_and_a_new_lane",
       .configs = {kPlain},
       .prologue = {reserve("q", 1)},
       .scripts = {{extend(500), {Act::rebuild}, idle(1), idle(1)},
                   {idle(1), anyones(extend(500)), idle(1), idle(1)},
                   {idle(1), anyones(commit())}},
       .faults = {.kills = false},
       .must_reach = {"segment retired", "grew"}},
      {.name = "two_within_one_guarantee",
       .configs = {quota("q", "limit = 6") + quota("q/a", "limit = 6\nguarantee = 3") +
                   quota("q/b", "limit = 6\nguarantee = 2")},
       .scripts = {{reserve("q/a", 4)}, {reserve("q/a", 2)}},
       .faults = {.kills = false},
       .must_reach = {"kept for a sibling"}},
  };
  return kScenarios;
}

}  // namespace allot::sim
