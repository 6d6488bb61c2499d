// A plan's terms across hosts.
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "daemon/etcd/etcd.hpp"
#include "daemon/etcd/files.hpp"
#include "daemon/fleet/records.hpp"
#include "ledger/crypto/keyring.hpp"
#include "tests/system/fleet/tenants_fixture.hpp"

namespace allot::harness {
namespace {

std::string gold(int fee, int seats, int dollars = 60) {
  return fmt::format(
      "[[plan]]\nname = 'gold'\nfee = {}\n"
      "quotas = [{{name = 'seats/{{tenant}}', limit = {}}}, {{name = 'spend/{{tenant}}', limit = '{}'}}]\n",
      fee, seats, dollars);
}

class FleetPlans : public FleetTenants {
 protected:
  // As an operator does, on a host that has these endpoints.
  Json reload(const Daemon& daemon, const std::string& name, const std::string& more,
              const Words& endpoints = shared_members().endpoints()) const {
    daemon.write_config(host_config(name, endpoints, more));
    return daemon.ask({"reload"});
  }

  // With a short timeout, a loaded machine can make any request to etcd fail. These are safe to repeat.
  static testing::AssertionResult does(const Daemon& daemon, const Words& command) {
    return comes_to([&] { return daemon.ask(command); }, R"({"status": "ok"})");
  }
  static testing::AssertionResult signs_up(const Daemon& daemon, const std::string& plan) {
    return does(daemon, {"tenant", "set", "acme", "--plan", plan, "--from", "2025-01-01"});
  }
  static testing::AssertionResult bills(const Daemon& daemon, const std::string& total) {
    return comes_to([&] { return daemon.ask({"invoice", "show", "acme", "2025-01"}); },
                    fmt::format(R"({{"total": "{}"}})", total));
  }
  static testing::AssertionResult refuses(const Daemon& daemon, const std::string& quota) {
    return comes_to([&] { return daemon.ask({"consume", quota, "1"}); }, R"({"cause": "tenant_inactive"})");
  }
  static testing::AssertionResult logs(const Daemon& daemon, const std::string& words) {
    if (eventually([&] { return daemon.log().find(words) != std::string::npos; }, 30s))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the log never had " << words;
  }

  fleet::TransactionResult run(const fleet::Transaction& transaction) {
    return fleet::Etcd(cluster_, 20s).run(transaction);
  }
  std::string stored_gold() { return run(fleet::Transaction().get(gold_key_)).steps.at(0).item().value; }

  const Words direct_ = shared_members().endpoints();
  const Words relayed_ = relay_to_etcd_.endpoints();
  fleet::Cluster cluster_{{.endpoints = direct_}};
  const std::string gold_key_ = prefix_ + "plans/gold";
};

TEST_F(FleetPlans, AHostWhosePlanDiffersSaysSoUntilThatIsApplied) {
  timings_ = "timeout = '20s'\nlease = '6s'\n";  // a host tells the others when it renews its lease
  const Daemon& a = host("a", direct_, gold(10, 5));
  const Daemon& b = host("b", direct_, gold(20, 6));
  EXPECT_THAT(b.ask({"fleet", "status"}).at("disagreements").at(0).at("fleet").get<std::string>(),
              testing::StartsWith("fee 10.00 USD, included 0.00; seats/{tenant}: 5 until freed;"));
  EXPECT_THAT(b.log(), HasSubstr("[[plan]] gold: this host has fee 20.00 USD"));
  EXPECT_TRUE(lists(a, R"({"hosts": [{"disagrees_on": []}, {"disagrees_on": ["[[plan]] gold"]}]})"));
  ASSERT_TRUE(signs_up(b, "gold"));
  EXPECT_TRUE(has_seats(b, 5));
  EXPECT_TRUE(bills(a, "10.00"));

  a.write_config("half = edited");
  const char* const change = R"({"changes": [{"quota": "[[plan]] gold"}]})";
  EXPECT_THAT(b.ask({"fleet", "apply", "--dry-run"}), Has(change));
  EXPECT_THAT(b.ask({"query", "seats/acme"}), Has(R"({"limit": 5})"));
  EXPECT_THAT(b.ask({"fleet", "apply"}), Has(change));
  EXPECT_THAT(b.ask({"query", "seats/acme"}), Has(R"({"limit": 6})"));
  EXPECT_TRUE(has_seats(a, 6));
  EXPECT_TRUE(bills(a, "20.00"));
  EXPECT_TRUE(shows(b, R"({"disagreements": 0})"));
  EXPECT_TRUE(shows(a, R"({"disagreements": 1})"));
  EXPECT_THAT(reload(a, "a", gold(20, 6)).at("overruled"), testing::IsEmpty());
  EXPECT_TRUE(shows(a, R"({"disagreements": 0})"));
}

TEST_F(FleetPlans, AReloadSaysWhatTheFleetOverrules) {
  be_patient();
  const Daemon& a = host("a", direct_, gold(10, 5));
  ASSERT_TRUE(signs_up(a, "gold"));
  a.write_config(absl::StrReplaceAll(host_config("a", direct_, gold(10, 7)), {{"'50.00'", "'55.00'"}}));
  EXPECT_THAT(a.ask({"reload"}), Has(R"({"status": "ok", "compared_with_etcd": true,
      "overruled": [{"quota": "[[plan]] gold"}, {"quota": "spend/*"}]})"));
  EXPECT_THAT(a.allot({"reload"}).out,
              testing::AllOf(HasSubstr("except where the fleet's terms overrule it"),
                             HasSubstr("seats/{tenant}: 7"), HasSubstr("allot fleet apply")));
  EXPECT_THAT(reload(a, "a", ""),
              Has(R"({"overruled": [{"quota": "[[plan]] gold", "this_host": "no such plan"}]})"));
  EXPECT_THAT(a.ask({"query", "seats/acme"}), Has(R"({"limit": 5})"));
}

TEST_F(FleetPlans, AHostWhoseWatchIsBehindAsksForAPlanThatItLacks) {
  be_patient();
  const Daemon& a = host("a", relayed_);
  const Daemon& b = host("b");
  relay_to_etcd_.set_trap(R"("request_range":{"key":")" + absl::Base64Escape(prefix_ + "plans/") + '"',
                          Relay::Trap::request);
  ASSERT_THAT(reload(b, "b", gold(10, 5)), Has(R"({"status": "ok"})"));
  ASSERT_TRUE(eventually([&] { return relay_to_etcd_.has_caught(); }, 30s));
  ASSERT_EQ(a.ask({"fleet", "status"}).at("plans").size(), 2);
  EXPECT_THAT(a.ask({"tenant", "set", "acme", "--plan", "gold", "--from", "2025-01-01"}),
              Has(R"({"plan": "gold"})"));
  EXPECT_THAT(a.ask({"query", "seats/acme"}), Has(R"({"limit": 5})"));
  EXPECT_TRUE(bills(a, "10.00"));
  EXPECT_THAT(a.ask({"tenant", "set", "acme", "--plan", "lead"}),
              IsInvalid("there is no plan \"lead\"; the fleet has \"gold\""));
}

TEST_F(FleetPlans, AHostThatIsCutOffKeepsWhatItLastKnewAcrossAKill) {
  const std::string key_file = secrets_.path() / "key";
  crypto::add_key(key_file);
  const std::string encrypted = gold(10, 3) + fmt::format("[encryption]\nkey_file = '{}'\n", key_file);
  const Daemon& a = host("a", direct_, gold(10, 5));
  Daemon& b = host("b", relayed_, encrypted);
  ASSERT_TRUE(signs_up(b, "gold"));
  relay_to_etcd_.cut();
  ASSERT_TRUE(shows(b, R"({"connected": false})"));
  reload(a, "a", gold(10, 6));
  ASSERT_TRUE(does(a, {"fleet", "apply"}));

  b.kill();
  crypto::add_key(key_file);
  b.start();
  EXPECT_THAT(b.ask({"query", "seats/acme"}), Has(R"({"limit": 5})"));
  EXPECT_THAT(b.ask({"reload"}),
              Has(R"({"compared_with_etcd": false, "overruled": [{"quota": "[[plan]] gold"}]})"));
  EXPECT_THAT(b.ask({"query", "seats/acme"}), Has(R"({"limit": 5})"));
  EXPECT_THAT(fleet::read_if_present(a.data_dir() + "/fleet/plans.json").value(), HasSubstr("seats/"));
  EXPECT_THAT(fleet::read_if_present(b.data_dir() + "/fleet/plans.json").value(),
              testing::Not(HasSubstr("seats/{")));
  relay_to_etcd_.mend();
  EXPECT_TRUE(has_seats(b, 6));
}

TEST_F(FleetPlans, ARestoredEtcdIsGivenTheLatestTermsAndNeverOlderOnes) {
  Members& members = shared_members();
  const TempDir backup;
  const auto restore = [&] {
    members.kill_all();
    members.restore(backup.path() / "db");
    members.start_all();
  };
  const auto apply = [&](const Daemon& daemon, const std::string& name, int seats, const Words& endpoints) {
    reload(daemon, name, gold(10, seats), endpoints);
    return does(daemon, {"fleet", "apply"});
  };
  const Daemon& a = host("a", relayed_, gold(10, 5));
  Daemon& b = host("b");
  ASSERT_TRUE(signs_up(a, "gold"));
  ASSERT_EQ(members.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  ASSERT_TRUE(apply(a, "a", 6, relayed_));
  ASSERT_TRUE(has_seats(b, 6));
  b.kill();
  ASSERT_TRUE(apply(a, "a", 7, relayed_));
  relay_to_etcd_.cut();
  ASSERT_TRUE(shows(a, R"({"connected": false})"));
  restore();
  b.start();
  ASSERT_TRUE(shows(b, R"({"connected": true})"));
  EXPECT_THAT(stored_gold(), HasSubstr("limit = 6"));
  relay_to_etcd_.mend();
  ASSERT_TRUE(has_seats(b, 7));

  // The host that is cut off has seen more changes than the other, but the other's is the last.
  b.kill();
  for (const int seats : {8, 9}) ASSERT_TRUE(apply(a, "a", seats, relayed_));
  relay_to_etcd_.cut();
  ASSERT_TRUE(shows(a, R"({"connected": false})"));
  restore();
  b.start();
  ASSERT_TRUE(apply(b, "b", 10, direct_));
  relay_to_etcd_.mend();
  EXPECT_TRUE(has_seats(a, 10));
  EXPECT_THAT(stored_gold(), HasSubstr("limit = 10"));
}

TEST_F(FleetPlans, ANewHostsFileDoesNotReplaceTermsThatEtcdHasLost) {
  be_patient();
  Daemon& a = host("a", direct_, gold(10, 5));
  ASSERT_TRUE(signs_up(a, "gold"));
  a.kill();
  run(fleet::Transaction().erase_all(prefix_));
  const Daemon& b = host("b", direct_, gold(10, 3));
  ASSERT_THAT(stored_gold(), HasSubstr("limit = 3"));
  a.start();
  EXPECT_TRUE(has_seats(b, 5));
  EXPECT_TRUE(has_seats(a, 5));
}

TEST_F(FleetPlans, APlanIsRemovedOnlyOnceNoTenantIsOnItAndStillPricesThePast) {
  be_patient();
  const Daemon& a = host("a");
  Daemon& b = host("b", direct_, gold(10, 5));
  const Words remove{"fleet", "remove-plan", "gold"};
  EXPECT_THAT(a.ask({"fleet", "remove-plan", "lead"}), IsInvalid("no plan \"lead\""));
  ASSERT_TRUE(signs_up(b, "gold"));
  EXPECT_THAT(a.ask(remove), IsInvalid("the tenant \"acme\" is on the plan \"gold\""));
  ASSERT_TRUE(does(b, {"tenant", "set", "acme", "--plan", "pro"}));
  ASSERT_TRUE(does(b, {"tenant", "set", "later", "--plan", "gold", "--from", "2190-01-01"}));
  EXPECT_THAT(a.ask(remove), IsInvalid("the tenant \"later\""));
  ASSERT_TRUE(does(b, {"tenant", "end", "later"}));
  for (int times = 0; times < 2; ++times) EXPECT_THAT(a.ask(remove), Has(R"({"status": "ok"})"));
  EXPECT_EQ(a.ask({"fleet", "status"}).at("plans").size(), 2);
  EXPECT_TRUE(bills(a, "10.00"));

  b.restart();
  EXPECT_TRUE(lists(b, R"({"disagreements": [{"quota": "[[plan]] gold", "fleet": "removed it"}]})"));
  const Words set{"tenant", "set", "globex", "--plan", "gold"};
  for (const Daemon* daemon : {&a, &std::as_const(b)})
    EXPECT_THAT(daemon->ask(set), IsInvalid("the plan \"gold\" has been removed"));
  ASSERT_TRUE(does(b, {"fleet", "apply"}));
  EXPECT_THAT(a.ask(set), Has(R"({"plan": "gold"})"));
}

TEST_F(FleetPlans, AHostRefusesOnlyTheTenantsOfAPlanThatClashesWithItsQuotas) {
  be_patient();
  const std::string jobs =
      "[[plan]]\nname = 'gold'\nfee = 10\nquotas = [{name = 'jobs/{tenant}', limit = 5}, "
      "{name = 'spend/{tenant}', limit = '60'}]\n";
  const std::string clash = "[[quota]]\nname = 'jobs/*'\nrate = '100/s'\n";
  const Daemon& a = host("a", direct_, clash);
  const Daemon& b = host("b", direct_, jobs);
  ASSERT_TRUE(signs_up(b, "gold"));
  ASSERT_TRUE(spends(b, "spend/acme", kDollar, kDollar));
  for (const char* quota : {"jobs/acme", "seats/acme", "spend/acme"}) EXPECT_TRUE(refuses(a, quota));
  EXPECT_TRUE(logs(a, "a plan cannot change the kind of quota \"jobs/*\""));
  EXPECT_TRUE(lists(a, R"({"plans": [{"plan": "gold", "terms": null}, {"plan": "prepaid", "problem": null}],
                           "disagreements": [{"quota": "[[plan]] gold"}]})"));
  EXPECT_THAT(a.allot({"fleet", "status"}).out, HasSubstr("a plan cannot change the kind"));
  EXPECT_THAT(a.ask({"tenant", "set", "globex", "--plan", "gold"}),
              IsInvalid("this host cannot use the plan"));
  ASSERT_TRUE(does(a, {"tenant", "set", "globex", "--plan", "pro"}));
  EXPECT_THAT(a.ask({"consume", "seats/globex", "9"}), Has(R"({"status": "ok"})"));
  // It must not give the tenant's pool its template's limit.
  EXPECT_THAT(a.ask({"fleet", "apply"}), Has(R"({"pools": 0})"));
  EXPECT_TRUE(lists(b, R"({"quotas": [{"quota": "spend/acme", "limit": 60000000}]})"));

  ASSERT_THAT(reload(a, "a", ""), Has(R"({"status": "ok"})"));
  EXPECT_THAT(a.ask({"consume", "jobs/acme", "5"}), Has(R"({"status": "ok"})"));
  EXPECT_TRUE(shows(a, R"({"disagreements": 0})"));
  EXPECT_THAT(reload(a, "a", clash), IsInvalid("could no longer use the plan \"gold\""));
}

TEST_F(FleetPlans, AHostWithNoBillingServesOnlyThePlansThatHaveNoMoney) {
  be_patient();
  const Daemon& a = host("a", direct_, gold(10, 5) + "[[plan]]\nname = 'free'\n");
  ASSERT_TRUE(signs_up(a, "gold"));
  ASSERT_TRUE(does(a, {"tenant", "set", "globex", "--plan", "free"}));
  Daemon& edge = join("edge", "[[quota]]\nname = 'seats/*'\nlimit = 2\n");
  EXPECT_TRUE(refuses(edge, "seats/acme"));
  EXPECT_TRUE(logs(edge, "this host has no [billing]"));
  edge.kill();
  edge.start();
  EXPECT_THAT(edge.ask({"consume", "seats/acme", "1"}), Has(R"({"cause": "tenant_inactive"})"));
  EXPECT_THAT(edge.ask({"consume", "seats/globex", "2"}), Has(R"({"status": "ok"})"));
}

TEST_F(FleetPlans, ARecordThatCannotBeReadIsLeftAloneAndItsTenantsAreRefused) {
  be_patient();
  const Daemon& a = host("a", direct_, gold(10, 5));
  ASSERT_TRUE(signs_up(a, "gold"));
  const std::string later = R"({"version": 2})";
  run(fleet::Transaction().put(gold_key_, later));
  ASSERT_TRUE(shows(a, R"({"disagreements": 1})"));
  EXPECT_TRUE(refuses(a, "seats/acme"));
  EXPECT_THAT(a.ask({"reload"}), Has(R"({"overruled": [{"quota": "[[plan]] gold"}]})"));
  EXPECT_EQ(stored_gold(), later);
  ASSERT_TRUE(does(a, {"fleet", "apply"}));
  EXPECT_THAT(a.ask({"consume", "seats/acme", "5"}), Has(R"({"status": "ok"})"));
}

TEST_F(FleetPlans, AChangedPlanSetsTheLimitOfASharedBudget) {
  be_patient();
  const Daemon& a = host("a", direct_, gold(10, 5, 60));
  const Daemon& b = host("b");
  ASSERT_TRUE(signs_up(a, "gold"));
  ASSERT_TRUE(spends(a, "spend/acme", 60 * kDollar, kDollar));
  EXPECT_EQ(dollars_spent(b), 0);
  reload(a, "a", gold(10, 5, 64));
  ASSERT_TRUE(does(a, {"fleet", "apply"}));
  EXPECT_TRUE(spends(b, "spend/acme", 4 * kDollar, kDollar));
  EXPECT_EQ(dollars_spent(a) + dollars_spent(b), 0);

  // As if the host that applied it had died before it came to the pools.
  auto record = fleet::decode<fleet::PlanRecord>(stored_gold(), gold_key_);
  ++record.plan.sequence;
  ASSERT_EQ(absl::StrReplaceAll({{"\"64\"", "\"67\""}}, &record.plan.terms.toml), 1);
  run(fleet::Transaction().put(gold_key_, fleet::encode(record)));
  EXPECT_TRUE(spends(b, "spend/acme", 3 * kDollar, kDollar));
  EXPECT_EQ(dollars_spent(a) + dollars_spent(b), 0);

  // The pool's version must not fall with a move to a plan that was never changed.
  ASSERT_TRUE(does(b, {"tenant", "set", "acme", "--plan", "pro"}));
  EXPECT_TRUE(spends(a, "spend/acme", 13 * kDollar, kDollar));
}

}  // namespace
}  // namespace allot::harness
