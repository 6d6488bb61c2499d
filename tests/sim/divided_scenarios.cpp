// Mixed loads on quotas whose limit is divided: among shards, or between this host and a rival.
#include "tests/sim/steps.hpp"

namespace allot::sim {
namespace {

std::string lent(const std::string& name, const std::string& settings) {
  return quota(name, settings + "\nscope = 'fleet'");
}

std::string sharded_tree(const std::string& settings = "") {
  return quota("p", "limit = 32\nshards = 2\n" + settings) +
         quota("p/a", "limit = 24\nshards = 2\n" + settings) + quota("p/b", "limit = 24\n" + settings);
}

Scenario shards() {
  return {.name = "shards",
          .configs = {sharded_tree() + quota("jobs", "kind = 'concurrency'\nlimit = 12\nshards = 3")},
          .menu = {reserve("p/a", 4),
                   reserve("p/a", 16),
                   reserve("p/b", 4, 60),
                   reserve("p/b", 24, 60),
                   consume("p/a", 3),
                   keyed(3, reserve("p/a", 3)),
                   reserve_both("p/a", "p/b", 3),
                   reserve_both("jobs", "p/a", 2),
                   bound(reserve("jobs", 2)),
                   waiting(reserve("jobs", 12, 60)),
                   commit(),
                   commit(1),
                   release(),
                   anyones(release()),
                   free_up("p/a", 3),
                   {Act::rebuild},
                   idle(110)},
          .probe = "p",
          .must_reach = {"granted on a shard", "no allowance", "over the limit", "counter repaired",
                         "segment kept", "granted in its turn", "freed"}};
}

Scenario shard_limits() {
  return {.name = "shard_limits",
          .configs = {quota("q", "limit = 24\nshards = 2")},
          .menu = {reserve("q", 3),
                   reserve("q", 5),
                   reserve("q", 12),
                   reserve("q", 12),
                   release(),
                   release(),
                   commit(1),
                   set_limit("q", 16),
                   set_limit("q", 40, 60),
                   {Act::unset_limit, {"q"}},
                   idle(110)},
          .must_reach = {"granted on a shard", "over the limit", "override expired"}};
}

// The limit falls while a reserve is taking what seemed to be spare.
Scenario shard_lowering() {
  return {.name = "shard_lowering",
          .configs = {quota("q", "limit = 400\nshards = 2")},
          .menu = {reserve("q", 200),
                   reserve("q", 200),
                   reserve("q", 20),
                   reserve("q", 20),
                   release(),
                   release(),
                   release(),
                   release(),
                   set_limit("q", 150),
                   set_limit("q", 150),
                   {Act::unset_limit, {"q"}},
                   {Act::unset_limit, {"q"}},
                   idle(1),
                   idle(1)},
          .faults = {.kills = false},
          .must_reach = {"granted on a shard", "over the limit"}};
}

Scenario shard_windows() {
  return {.name = "shard_windows",
          .configs = {sharded_tree("window = '200ms'\noverrun = 'charge'")},
          .menu = {reserve("p/a", 4), reserve("p/a", 16), reserve("p/b", 5, 60), consume("p/a", 4), commit(),
                   commit(), commit(9), anyones(commit(9)), release(), free_up("p/a", 3), idle(110)},
          .faults = {.wall_steps = true},
          .probe = "p",
          .must_reach = {"granted on a shard", "window turned", "committed above the hold", "charged late"}};
}

Scenario shard_templates() {
  return {.name = "shard_templates",
          .configs = {quota("*", "limit = 12\nshards = 2") + "[segment]\nmax_quotas = 2\n"},
          .menu = {reserve("a", 3), reserve("a", 3, 20), reserve("b", 3, 20), reserve("c", 12, 20), release(),
                   release(), commit(1), free_up("a", 1), free_up("a", 1), idle(20), idle(20)},
          .must_reach = {"granted on a shard", "evicted", "record reused"}};
}

// A quota keeps its shards until the segment is replaced, whatever it becomes.
Scenario shard_reloads() {
  return {.name = "shard_reloads",
          .configs = {sharded_tree(),
                      quota("p", "limit = 12\ndurability = 'strict'") +
                          quota("p/*", "limit = 9\nmode = 'shadow'"),
                      quota("p", "limit = 20\nshards = 3") +
                          quota("p/a", "limit = 20\nguarantee = 4\nshards = 2"),
                      quota("p/a", "rate = '50/s'\nburst = 5") + quota("p/b", "limit = 9"),
                      lent("p", "limit = 16") + quota("p/*", "kind = 'concurrency'\nlimit = 16\nshards = 2")},
          .menu = {reserve("p/a", 4),
                   reserve("p/a", 9, 60),
                   reserve("p/b", 4),
                   waiting(reserve("p", 9, 60)),
                   commit(),
                   commit(1),
                   release(),
                   anyones(release()),
                   {Act::reload},
                   {Act::reload},
                   free_up("p/a", 2),
                   {Act::stop_daemon},
                   idle(110)},
          .must_reach = {"granted on a shard", "reloaded", "rerouted", "retired at a start"}};
}

Scenario shard_stray_write() {
  return {.name = "shard_stray_write",
          .configs = {sharded_tree()},
          .menu = {reserve("p/a", 3), reserve("p/b", 3, 60), release(), anyones(release()), idle(100)},
          .faults = {.kills = false, .stray_write = true},
          .probe = "p",
          .must_reach = {"counter repaired"}};
}

Scenario lent_quotas() {
  return {
      .name = "lent_quotas",
      .configs = {lent("p", "limit = 20") + quota("p/a", "limit = 20") +
                  lent("jobs", "kind = 'concurrency'\nlimit = 6")},
      .menu = {reserve("p/a", 4),
               keyed(3, reserve("p", 4, 60)),
               reserve("jobs", 3, 90),
               consume("p/a", 3),
               waiting(reserve("jobs", 4, 90)),
               reserve_both("jobs", "p/a", 2),
               commit(),
               commit(1),
               release(),
               anyones(release()),
               free_up("p/a", 4),
               {Act::rebuild},
               {Act::stop_daemon},
               idle(110)},
      .faults = {.full_disk = true},
      .probe = "p",
      .must_reach = {"granted to the rival", "allowance recalled", "answer lost", "handed back", "pool full",
                     "cut off", "over the limit", "granted in its turn", "segment kept", "freed"}};
}

Scenario lent_windows() {
  return {.name = "lent_windows",
          .configs = {lent("q", "limit = 12\nwindow = '300ms'\nborrow = 2")},
          .menu = {reserve("q", 4), reserve("q", 4), consume("q", 4), reserve("q", 4, 60), commit(), commit(),
                   commit(), release(), idle(160)},
          .probe = "q",
          .must_reach = {"window turned", "in debt", "granted past the pool's limit", "cut off"}};
}

Scenario lent_charges() {
  return {.name = "lent_charges",
          .configs = {lent("q", "limit = 40\noverrun = 'charge'")},
          .menu = {reserve("q", 3, 10), reserve("q", 3, 10), reserve("q", 9), reserve("q", 9), commit(),
                   commit(9), anyones(commit(9)), anyones(commit(9)), release(), free_up("q", 9), idle(30)},
          .probe = "q",
          .must_reach = {"committed above the hold", "charged late", "in debt"}};
}

Scenario lent_power_loss() {
  return {
      .name = "lent_power_loss",
      .configs = {lent("p", "limit = 30\nborrow = 1") + lent("p/a", "limit = 16\nwindow = '300ms'") +
                  lent("jobs", "kind = 'concurrency'\nlimit = 6")},
      .menu = {reserve("p/a", 3),
               reserve("p", 4),
               reserve("p", 4, 60),
               reserve("jobs", 3),
               consume("p/a", 3),
               commit(),
               commit(),
               release(),
               anyones(commit()),
               free_up("p", 9),
               free_up("p/a", 4),
               {Act::sync},
               idle(110)},
      .faults = {.power_loss = true},
      .probe = "p",
      .must_reach = {"allowance lost", "grant lost with the power", "allowance recalled", "window turned"}};
}

// The free on a child must not refill the rate above it.
Scenario lent_rates() {
  return {.name = "lent_rates",
          .configs = {lent("r", "rate = '10/s'\nburst = 8") + quota("r/a", "limit = 1000")},
          .menu = {reserve("r", 4), consume("r", 3), reserve("r/a", 4), waiting(reserve("r/a", 4, 60)),
                   commit(), commit(), commit(1), release(), free_up("r/a", 4), idle(110)},
          .probe = "r",
          .must_reach = {"pool full", "over the limit", "granted in its turn", "freed"}};
}

Scenario lent_tenants() {
  const std::string settings = "limit = 9\nwindow = '200ms'\n";
  return {.name = "lent_tenants",
          .configs = {lent("t/*", settings) + lent("g", settings) +
                      quota("g/a", settings + "guarantee = 3\nhome = 'here'")},
          .menu = {reserve("t/a", 4, 30), reserve("t/b", 4, 30), reserve("g", 5, 30), reserve("g/a", 5, 30),
                   commit(), release(), idle(110), idle(90'000)},
          .probe = "t/a",
          .must_reach = {"evicted", "kept for a sibling", "window turned"}};
}

// No limit holds across these, so what it looks for is a false report of damage.
Scenario lent_reloads() {
  const std::string child = quota("p/a", "limit = 30");
  return {
      .name = "lent_reloads",
      .configs = {lent("p", "limit = 20\noverrun = 'charge'") + child, lent("p", "limit = 12") + child,
                  lent("p", "limit = 4\nmode = 'shadow'") + child, lent("p", "limit = 20") + child,
                  quota("p", "limit = 30") + child, lent("p", "kind = 'concurrency'\nlimit = 9") + child,
                  child, lent("p", "limit = 20") + child, lent("p", "rate = '50/s'\nburst = 9") + child},
      .menu = {reserve("p/a", 4),
               reserve("p/a", 4, 60),
               reserve("p", 4),
               commit(),
               commit(),
               commit(9),
               anyones(commit(9)),
               release(),
               {Act::reload},
               {Act::reload},
               {Act::reload},
               free_up("p/a", 9),
               {Act::stop_daemon},
               idle(30)},
      .must_reach = {"reloaded", "shadow refusal", "committed above the hold", "usage moved by a reload"}};
}

Scenario divided_vandal() {
  return {
      .name = "divided_vandal",
      .configs = {sharded_tree("window = '100ms'\noverrun = 'charge'") + lent("q", "limit = 20\nborrow = 2")},
      .menu = {reserve("p/a", 3, 90), waiting(reserve("p/b", 20)), reserve("q", 4),
               reserve_both("q", "p/a", 3), commit(), commit(4), release(), free_up("q", 1)},
      .faults = {.vandal = true},
      .must_reach = {"segment damaged"}};
}

}  // namespace

std::vector<Scenario> divided_scenarios() {
  std::vector<Scenario> all = {shards(),          shard_limits(),  shard_lowering(),    shard_windows(),
                               shard_templates(), shard_reloads(), shard_stray_write(), lent_quotas(),
                               lent_windows(),    lent_charges(),  lent_power_loss(),   lent_rates(),
                               lent_tenants(),    lent_reloads(),  divided_vandal()};
  for (Scenario& scenario : all) scenario.seeds = 150;
  return all;
}

}  // namespace allot::sim
