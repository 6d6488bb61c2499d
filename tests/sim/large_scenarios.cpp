// Mixed loads of three clients, for the random search. A step that is listed twice is drawn twice as often.
#include <algorithm>

#include "tests/sim/steps.hpp"

namespace allot::sim {
namespace {

std::string tree(const std::string& settings = "") {
  return quota("p", "limit = 16\n" + settings) + quota("p/a", "limit = 10\n" + settings) +
         quota("p/b", "limit = 10\n" + settings);
}

Scenario holds() {
  return {.name = "holds",
          .configs = {tree("overrun = 'charge'") + quota("jobs", "kind = 'concurrency'\nlimit = 6")},
          .menu = {reserve("p/a", 3),
                   reserve("p/b", 3, 60),
                   reserve("jobs", 3, 60),
                   bound(reserve("jobs", 2)),
                   reserve_both("p/a", "p/b", 2),
                   reserve_both("jobs", "p/a", 2),
                   commit(),
                   commit(4),
                   release(),
                   release(),
                   anyones(commit(3)),
                   anyones(release()),
                   extend(80),
                   anyones(extend(80)),
                   free_up("p/a", 3),
                   free_up("p/b", 3),
                   {Act::leave},
                   idle(30)},
          .faults = {.full_disk = true},
          .must_reach = {"committed above the hold", "charged late", "extended", "expired",
                         "ended with its process", "lost the race to end", "slot reused", "slot moved on",
                         "version wrapped", "generation wrapped", "killed in an operation", "lane reclaimed",
                         "segment kept", "counter repaired", "disk full", "granted though revoked",
                         "ended though revoked", "ending repeated", "asked the ledger"}};
}

Scenario churn() {
  return {.name = "churn",
          .configs = {quota("q", "limit = 1000") + "[segment]\nmax_holds = 4\n"},
          .menu = {reserve("q", 3),
                   reserve("q", 3),
                   reserve("q", 3, 30),
                   commit(),
                   commit(1),
                   release(),
                   anyones(commit()),
                   anyones(release()),
                   {Act::leave},
                   {Act::stop_daemon}},
          .must_reach = {"slot reused", "no slot", "no daemon", "stopped in good order"}};
}

Scenario long_journals() {
  return {
      .name = "long_lanes",
      .configs = {quota("a/b/c/d", "limit = 1000") + quota("a", "limit = 1000")},
      .menu = {reserve("a/b/c/d", 3, 20), reserve_both("a", "a/b/c/d", 2), commit(1), release(), extend(20)},
      .most_steps = 200,
      .must_reach = {"ring went round"}};
}

Scenario huge_amounts() {
  constexpr std::uint64_t kHuge = std::uint64_t{1} << 47;
  const std::string settings = "limit = 140_737_488_355_327\noverrun = 'charge'";
  return {.name = "huge_amounts",
          .configs = {quota("p", settings) + quota("p/a", settings)},
          .menu = {consume("p/a", kHuge / 2), reserve("p/a", kHuge / 2), reserve("p/a", kHuge / 2, 30),
                   reserve("p", kHuge / 4, 30), commit(), commit(2 * kHuge - 1),
                   anyones(commit(2 * kHuge - 1)), release(), free_up("p/a", kHuge)},
          .must_reach = {"over the limit", "committed above the hold", "charged late"}};
}

Scenario keys() {
  return {.name = "keys",
          .configs = {quota("q", "limit = 12") + "[segment]\nmax_holds = 4\n"},
          .menu = {keyed(2, reserve("q", 2, 40)),
                   again(keyed(2, reserve("q", 2, 40))),
                   look_up("q", 3),
                   keyed(3, reserve("q", 2)),
                   keyed(5, reserve("q", 4, 40)),
                   keyed(5, reserve("q", 1, 5)),
                   release(),
                   release(),
                   commit(1),
                   anyones(release()),
                   keyed(2, free_up("q", 2)),
                   {Act::leave},
                   idle(45)},
          .must_reach = {"replay of a hold", "replay of a settlement", "key used again", "voided by a client",
                         "no room for a key", "slot reused"}};
}

Scenario limits() {
  return {.name = "limits",
          .configs = {tree()},
          .menu = {reserve("p/a", 5),
                   reserve("p/a", 5),
                   reserve("p/b", 5, 60),
                   release(),
                   release(),
                   commit(1),
                   consume("p/a", 2),
                   set_limit("p/a", 8),
                   set_limit("p", 12),
                   set_limit("p/a", 14, 60),
                   {Act::unset_limit, {"p"}},
                   {Act::unset_limit, {"p/a"}}},
          .must_reach = {"over the limit", "override expired"}};
}

Scenario windows() {
  return {.name = "windows",
          .configs = {tree("window = '100ms'\noverrun = 'charge'")},
          .menu = {reserve("p/a", 5), reserve("p/a", 5), reserve("p/b", 5, 60), commit(), commit(), commit(6),
                   anyones(commit()), release(), free_up("p/a", 3), idle(60)},
          .faults = {.wall_steps = true},
          .must_reach = {"window turned", "freed", "charged late"}};
}

Scenario rates() {
  const auto at = [](const std::string& rate, const std::string& burst) {
    return quota("r", "rate = '" + rate + "'\nburst = " + burst + "\noverrun = 'charge'") +
           quota("r/*", "rate = '10/s'\nburst = 5") + quota("q", "limit = 20");
  };
  return {.name = "rates",
          .configs = {at("20/s", "8"), at("7/s", "6")},
          .menu = {reserve("r", 4),
                   reserve("r/a", 3),
                   consume("r/a", 3),
                   reserve("r/b", 3, 40),
                   reserve_both("r/a", "q", 3),
                   waiting(reserve("r", 3)),
                   commit(),
                   commit(),
                   commit(4),
                   release(),
                   {Act::reload},
                   set_limit("r", 9),
                   {Act::rebuild},
                   idle(80)},
          .must_reach = {"over the limit", "reloaded", "evicted", "granted in its turn"}};
}

Scenario templates() {
  return {.name = "templates",
          .configs = {quota("t", "limit = 12") + quota("t/*", "limit = 4") + quota("u/*/x", "limit = 3") +
                      "[segment]\nmax_quotas = 5\n"},
          .menu = {reserve("t/a", 3), reserve("t/a", 3, 20), reserve("t/b", 3, 20),
                   keyed(2, reserve("t/c", 3, 20)), reserve("u/a/x", 2, 20), reserve("u/b/x", 2, 20),
                   consume("t/b", 1), release(), release(), release(), commit(1), free_up("t/a", 1), idle(20),
                   idle(20)},
          .must_reach = {"evicted", "record reused", "rerouted"}};
}

Scenario guarantees() {
  const auto under = [](const std::string& name, const std::string& settings) {
    return quota(name, "limit = 9\n" + settings) +
           quota(name + "/a", "limit = 9\nguarantee = 4\n" + settings) +
           quota(name + "/b", "limit = 9\nguarantee = 3\n" + settings);
  };
  return {.name = "guarantees",
          .configs = {under("p", "") + under("c", "kind = 'concurrency'")},
          .menu = {reserve("p/a", 5), reserve("p/a", 4, 40), reserve("p/b", 4), reserve("p", 2, 40),
                   consume("p/a", 2), consume("c/a", 4), reserve("c/a", 5), reserve("c/a", 4, 40),
                   reserve("c/b", 4), reserve_both("c/a", "c/b", 3), reserve_both("c/a", "c/a", 4), release(),
                   release(), release(), commit(1), free_up("p/a", 1)},
          .must_reach = {"kept for a sibling"}};
}

// Guarantees that come and go with a template's quotas, in windows.
Scenario tenants() {
  const std::string window = "window = '200ms'\n";
  return {.name = "tenants",
          .configs = {quota("*", window + "limit = 7") + quota("*/x", window + "limit = 7\nguarantee = 3") +
                      quota("*/y", window + "limit = 7") + "[segment]\nmax_quotas = 5\n"},
          .menu = {reserve("a/y", 5), reserve("a/y", 5, 30), reserve("a/x", 5, 30), reserve("a", 5, 30),
                   reserve("b/y", 5, 30), consume("a/x", 4), consume("a/y", 4), commit(), commit(1),
                   release(), release(), free_up("a/x", 2), idle(120)},
          .must_reach = {"kept for a sibling", "window turned", "evicted"}};
}

Scenario shares_and_queues() {
  const std::string kind = "kind = 'concurrency'\nlimit = 6\n";
  return {.name = "shares_and_queues",
          .configs = {quota("c", kind) + quota("c/a", kind + "weight = 2") +
                      quota("c/b", kind + "guarantee = 1") + quota("c/v", kind + "priority = 1") +
                      quota("c/*", kind)},
          .menu = {reserve("c/a", 3, 90), reserve("c/b", 3, 90), reserve("c/t", 3, 90),
                   reserve_both("c/t", "c/t", 2), waiting(reserve("c/a", 4, 90)),
                   waiting(reserve("c/t", 4, 90)), waiting(keyed(2, reserve("c/v", 4, 90))),
                   waiting(reserve("c", 6, 30)), release(), release(), commit(), idle(20)},
          .must_reach = {"behind a queue", "over its share", "granted in its turn"}};
}

Scenario reloads() {
  return {
      .name = "reloads",
      .configs = {tree(),
                  quota("p", "kind = 'concurrency'\nlimit = 7") + quota("p/a", "limit = 4\nmode = 'shadow'"),
                  quota("p/a", "rate = '50/s'\nburst = 5") + quota("p/*", "limit = 6\nwindow = '100ms'"),
                  quota("p", "limit = 8") + quota("p/*", "limit = 5\nsoft = 80") +
                      "[segment]\nmax_holds = 4\n"},
      .menu = {reserve("p/a", 5),
               reserve("p/a", 5, 60),
               reserve("p/b", 4),
               reserve("p", 3, 60),
               consume("p/a", 3),
               waiting(reserve("p/b", 4, 60)),
               commit(),
               commit(1),
               release(),
               anyones(release()),
               {Act::reload},
               {Act::reload},
               free_up("p/a", 2),
               set_limit("p/b", 7),
               idle(20)},
      .must_reach = {"reloaded", "rerouted", "shadow refusal", "usage moved by a reload", "segment retired"}};
}

Scenario retirement() {
  return {.name = "retirement",
          .configs = {tree("overrun = 'charge'")},
          .menu = {reserve("p/a", 3),
                   keyed(3, reserve("p/b", 3, 80)),
                   bound(reserve("p/a", 2)),
                   consume("p/b", 2),
                   commit(),
                   commit(4),
                   release(),
                   anyones(release()),
                   anyones(extend(90)),
                   free_up("p/a", 2),
                   {Act::rebuild},
                   {Act::rebuild},
                   {Act::stop_daemon}},
          .must_reach = {"segment retired", "retired at a start", "replay of a settlement"}};
}

Scenario power_loss() {
  const std::string strict = "durability = 'strict'\ndurability_step = 3\n";
  return {.name = "power_loss",
          .configs = {quota("s", "limit = 30\n" + strict) + quota("s/a", "limit = 14\n" + strict) +
                      quota("s/b", "limit = 20") + quota("q", "limit = 20")},
          .menu = {reserve("s/a", 3),
                   reserve("s/a", 3),
                   reserve("s/b", 3, 60),
                   keyed(3, reserve("q", 3)),
                   consume("s/a", 3),
                   commit(),
                   commit(),
                   commit(),
                   release(),
                   anyones(commit()),
                   free_up("s/a", 4),
                   free_up("s/a", 4),
                   {Act::sync}},
          .faults = {.power_loss = true},
          .must_reach = {"no allowance", "allowance lost", "grant lost with the power", "synced", "freed"}};
}

// The ceiling stands at the limit, so all new room comes from frees.
Scenario strict_frees() {
  return {.name = "strict_frees",
          .configs = {quota("s", "limit = 4\ndurability = 'strict'\ndurability_step = 4")},
          .prologue = {reserve("s", 4), commit()},
          .menu = {waiting(reserve("s", 4)), waiting(reserve("s", 4)), commit(), commit(), free_up("s", 4)},
          .faults = {.power_loss = true},
          .must_reach = {"freed", "allowance lost"}};
}

// A loss charges the pool for both children, which takes it past its own ceiling while holds still stand.
Scenario strict_pool_past_its_ceiling() {
  const std::string strict = "limit = 6\ndurability = 'strict'\ndurability_step = 6\n";
  return {.name = "strict_pool_past_its_ceiling",
          .configs = {quota("s", strict + "window = '100ms'") + quota("s/a", strict) + quota("s/b", strict)},
          .prologue = {reserve("s", 1), reserve("s", 1), reserve("s", 1), {Act::sync}},
          .menu = {anyones(commit()), idle(30), idle(30), idle(30), reserve("s", 2)},
          .faults = {.power_loss = true},
          .must_reach = {"allowance lost", "window turned"}};
}

Scenario everything() {
  const auto with = [](const std::string& limit) {
    return quota("s", "limit = " + limit + "\nwindow = '300ms'\ndurability = 'strict'\ndurability_step = 4") +
           quota("s/*", "limit = 6\ndurability = 'strict'\ndurability_step = 2\nweight = 1") +
           quota("r", "rate = '30/s'\nburst = " + limit) + quota("r/*", "kind = 'concurrency'\nlimit = 5");
  };
  return {.name = "everything",
          .configs = {with("12"), with("7")},
          .menu = {reserve("s/a", 3),
                   keyed(3, reserve("s/b", 3, 60)),
                   waiting(reserve("s/c", 3, 60)),
                   reserve_both("r/a", "s/a", 3),
                   consume("s/b", 3),
                   bound(waiting(reserve("r/a", 4))),
                   commit(),
                   commit(),
                   commit(1),
                   release(),
                   anyones(commit()),
                   anyones(extend(60)),
                   free_up("s/a", 3),
                   set_limit("s/a", 9, 90),
                   {Act::reload},
                   {Act::rebuild},
                   {Act::stop_daemon},
                   {Act::sync},
                   idle(60)},
          .most_steps = 40,
          .faults = {.power_loss = true, .full_disk = true, .wall_steps = true},
          .must_reach = {"allowance lost", "window turned", "evicted", "segment retired", "synced"}};
}

Scenario stray_write() {
  return {
      .name = "stray_write",
      .configs = {tree()},
      .menu = {reserve("p/a", 3), reserve("p/b", 3, 60), commit(1), release(), anyones(release()), idle(100)},
      .faults = {.kills = false, .stray_write = true},
      .must_reach = {"counter repaired"}};
}

Scenario vandal() {
  return {.name = "vandal",
          .configs = {quota("p", "limit = 9\nwindow = '100ms'\noverrun = 'charge'") +
                      quota("p/a", "limit = 9\nwindow = '100ms'\nguarantee = 2\nweight = 2") +
                      quota("p/*", "limit = 5\nwindow = '100ms'") + quota("r", "rate = '20/s'\nsoft = 50") +
                      quota("s", "limit = 20\ndurability = 'strict'")},
          .menu = {keyed(4, reserve("p/a", 3, 90)),
                   reserve("p/b", 3, 90),
                   waiting(reserve("p/c", 5)),
                   consume("p/a", 2),
                   keyed(6, consume("s", 1)),
                   bound(reserve_both("r", "s", 3)),
                   commit(),
                   commit(4),
                   release(),
                   extend(90),
                   free_up("s", 1),
                   {Act::sync}},
          .faults = {.vandal = true},
          .must_reach = {"segment damaged"}};
}

}  // namespace

const std::vector<Scenario>& large_scenarios() {
  static const std::vector<Scenario> kScenarios = [] {
    std::vector<Scenario> all = divided_scenarios();
    std::ranges::copy(gateway_scenarios(), std::back_inserter(all));
    all.insert(all.begin(), {holds(),
                             churn(),
                             keys(),
                             limits(),
                             windows(),
                             rates(),
                             templates(),
                             guarantees(),
                             reloads(),
                             retirement(),
                             power_loss(),
                             long_journals(),
                             huge_amounts(),
                             tenants(),
                             everything(),
                             strict_frees(),
                             strict_pool_past_its_ceiling(),
                             stray_write(),
                             vandal(),
                             shares_and_queues()});
    return all;
  }();
  return kScenarios;
}

}  // namespace allot::sim
