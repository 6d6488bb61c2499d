// Mixed loads of the calls that a gateway makes, and of the tables and files that grow under them.
#include "tests/sim/steps.hpp"

namespace allot::sim {
namespace {

Scenario gateway() {
  const std::string window = "window = '200ms'\n";
  const auto call = [](const std::string& tenant, std::uint64_t ttl_ms = 0) {
    return reserve_all({"tokens/" + tenant, "requests/" + tenant, "calls/" + tenant}, 3, ttl_ms);
  };
  return {.name = "gateway",
          .configs = {quota("tokens", window + "limit = 12") + quota("tokens/*", window + "limit = 8") +
                      quota("requests/*", "rate = '30/s'\nburst = 7") +
                      quota("calls/*", "kind = 'concurrency'\nlimit = 6") + "[segment]\nmax_quotas = 9\n"},
          .menu = {call("a"), call("a", 60), keyed(3, call("b", 60)), again(keyed(3, call("b"))),
                   bound(call("b")), reserve_all({"calls/a", "requests/a", "tokens/a"}, 3),
                   reserve_all({"tokens/a", "tokens/b", "calls/a", "calls/b", "requests/a"}, 2, 60),
                   consume("requests/a", 2), commit(), commit(1), commit(1), release(), anyones(commit(1)),
                   idle(110)},
          .seeds = 200,
          .must_reach = {"over the limit", "tried again", "window turned", "evicted", "replay of a hold",
                         "key used again", "ended though revoked"}};
}

// Workers die, or outlast their holds, with some of their usage reported.
Scenario streamed_calls() {
  const std::string prices = "[billing]\nbudget = 'spend/{tenant}'\n[[meter]]\nname = '" + kMeter +
                             "'\n[[price]]\nmeter = '" + kMeter + "'\nversion = 'v'\nunit_price = '" +
                             std::string(kUnitPrice) + "'\n";
  return {.name = "streamed_calls",
          .configs = {quota("spend/*", "kind = 'budget'\nlimit = '0.00003'\noverrun = 'refuse'") +
                      quota("q", "limit = 25") + prices},
          .menu = {reserve_usage("spend/a", 7, 30),
                   reserve_usage("spend/a", 7, 30),
                   bound(reserve_usage("spend/b", 7)),
                   keyed(3, reserve_usage("spend/a", 5, 30)),
                   reserve("q", 7, 30),
                   progress(5),
                   progress(5),
                   progress(5),
                   anyones(progress(5)),
                   commit(),
                   commit(5),
                   release(),
                   extend(40),
                   {Act::rebuild},
                   idle(25)},
          .must_reach = {"priced", "expired with its progress", "ended with its process", "over the limit",
                         "replay of a hold", "segment kept", "segment retired"}};
}

// A loser gives `committed` back, perhaps in the next window.
Scenario consumes() {
  const std::string window = "window = '100ms'\n";
  return {
      .name = "consumes",
      .configs = {quota("p", window + "limit = 12") + quota("p/a", window + "limit = 5") +
                  quota("p/c", "kind = 'concurrency'\nlimit = 4") + quota("p/r", "rate = '20/s'\nburst = 5")},
      .menu = {consume("p/a", 4),
               consume("p/a", 4),
               consume("p/a", 4),
               consume("p/r", 4),
               consume("p/c", 3),
               keyed(2, consume("p/a", 2)),
               reserve("p/c", 3, 60),
               reserve("p/a", 3, 60),
               commit(),
               release(),
               free_up("p/a", 3),
               {Act::rebuild},
               idle(60)},
      .faults = {.wall_steps = true},
      .must_reach = {"consume given back", "consume stopped by the daemon", "consume replayed",
                     "window turned", "freed", "segment retired"}};
}

// The limit falls between a call's steps on the pool, which were all prepared under the old one.
Scenario pool_lowered() {
  const Step call = reserve_all({"p/a", "p/a", "p/a"}, 3);
  return {.name = "pool_lowered",
          .configs = {quota("p", "limit = 100") + quota("p/a", "limit = 100")},
          .menu = {call,
                   call,
                   call,
                   release(),
                   release(),
                   set_limit("p", 1),
                   set_limit("p/a", 1),
                   {Act::unset_limit, {"p"}},
                   {Act::unset_limit, {"p/a"}},
                   idle(1)},
          .faults = {.kills = false},
          .must_reach = {"over the limit", "tried again"}};
}

Scenario key_archive() {
  return {.name = "key_archive",
          .configs = {quota("q", "limit = 1000") + "[keys]\ncapacity = 40\nretention = '400ms'\n"},
          .menu = {keyed(20, consume("q", 2)),
                   keyed(20, consume("q", 2)),
                   keyed(20, consume("q", 2)),
                   keyed(20, reserve("q", 2, 10)),
                   again(keyed(20, reserve("q", 2, 10))),
                   look_up("q", 20),
                   release(),
                   {Act::rebuild},
                   idle(10)},
          .most_steps = 40,
          .seeds = 250,
          .must_reach = {"index of keys replaced", "replay of a settlement", "found by its key",
                         "key used again", "key_conflict", "expired", "segment kept", "segment retired"}};
}

Scenario growth() {
  return {
      .name = "growth",
      .configs = {quota("*", "limit = 50") + "[segment]\nmax_holds = 24\n[keys]\ncapacity = 16\n"},
      .menu = {reserve("a", 2),
               reserve("b", 2),
               reserve("c", 2, 60),
               keyed(12, reserve("d", 2)),
               keyed(12, reserve("d", 2, 20)),
               reserve_all({"a", "e", "f"}, 2),
               consume("f", 2),
               commit(),
               anyones(release()),
               {Act::leave},
               {Act::rebuild}},
      .seeds = 250,
      .faults = {.full_memory = true},
      .must_reach = {"grew", "could not grow", "no slot", "table_full", "segment kept", "segment retired"}};
}

// The ledger state changes while each checkpoint is being built, and each restart begins at one.
Scenario checkpoints() {
  const auto with = [](const std::string& limit) {
    return quota("p", "limit = " + limit) + quota("p/*", "limit = 20") +
           quota("w", "limit = 9\nwindow = '100ms'") + quota("r", "rate = '30/s'\nburst = 8");
  };
  return {.name = "checkpoints",
          .configs = {with("40"), with("30")},
          .menu = {reserve("p/a", 3),
                   reserve("p/b", 3, 40),
                   keyed(3, reserve_both("p/c", "r", 2)),
                   reserve("w", 3),
                   consume("w", 3),
                   consume("p/a", 2),
                   commit(),
                   commit(1),
                   release(),
                   extend(90),
                   free_up("p/a", 3),
                   set_limit("p/a", 9),
                   {Act::reload},
                   {Act::stop_daemon},
                   {Act::sync},
                   idle(20)},
          .most_steps = 40,
          .seeds = 250,
          .ledger_file_bytes = 1,
          .faults = {.power_loss = true},
          .must_reach = {"checkpoint written", "evicted", "reloaded", "grant lost with the power"}};
}

}  // namespace

std::vector<Scenario> gateway_scenarios() {
  return {gateway(), streamed_calls(), consumes(), pool_lowered(), key_archive(), growth(), checkpoints()};
}

}  // namespace allot::sim
