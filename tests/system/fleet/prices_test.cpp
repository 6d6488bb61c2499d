// A prepaid tenant's credit when prices or a plan's terms change, or differ between hosts.
#include <absl/strings/escaping.h>

#include "tests/system/fleet/credit_fixture.hpp"

namespace allot::harness::credit {
namespace {

std::string out_at(const std::string& dollars) {
  return fmt::format("[[price]]\nmeter = 'out'\nversion = 'v'\nunit_price = '{}'\n", dollars);
}

std::string including(const std::string& dollars) {
  return fmt::format("{}[[plan]]\nname = 'generous'\nprepaid = true\nincluded = '{}'\n", kPlain, dollars);
}

class FleetPrices : public FleetCredit {
 protected:
  void reload(Daemon& daemon, const std::string& name, const std::string& sold) const {
    daemon.write_config(slow_config(name, sold));
    changes(daemon, {"reload"});
  }

  // Calls of 100 units, until the credit is exhausted.
  static int calls_granted(const Daemon& daemon) {
    int calls = 0;
    const auto is_exhausted = [&] {
      const Json status = daemon.ask({"consume", "spend/acme", "out=100"}).at("status");
      calls += status == "ok" ? 1 : 0;
      return status == "exhausted";
    };
    EXPECT_TRUE(eventually(is_exhausted, 30s));
    return calls;
  }

  static void sign_up_generously(const Daemon& daemon) {
    changes(daemon, {"tenant", "set", "acme", "--plan", "generous", "--from", "2025-06-01"});
    changes(daemon, {"credit", "add", "acme", "3", "--key", "first"});
    ASSERT_TRUE(may_spend(daemon, 33));
  }
};

TEST_F(FleetPrices, ABalanceOfAPlansOldTermsIsNotSpentWhileTheBillingHostIsDown) {
  be_patient();
  Daemon& a = host("a", including("30"));
  Daemon& b = host("b", including("30"));
  ASSERT_NO_FATAL_FAILURE(sign_up_generously(b));
  ASSERT_TRUE(spends(b, "spend/acme", kDollar, kDollar));
  a.stop();
  reload(b, "b", including("2"));
  changes(b, {"fleet", "apply"});
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=100"}), Has(R"({"status": "busy"})"));
  a.start();
  EXPECT_EQ(calls_granted(b), 4);
}

TEST_F(FleetPrices, AHostThatHasYetToReadAPlansNewTermsBorrowsNothingByTheOld) {
  be_patient();
  relayed_ = {"c"};
  Daemon& a = host("a", including("30"));
  Daemon& b = host("b", including("30"));
  const Daemon& c = host("c", including("30"));
  ASSERT_NO_FATAL_FAILURE(sign_up_generously(c));
  a.stop();
  reload(b, "b", including("2"));
  to_etcd_.set_trap(R"("request_range":{"key":")" + absl::Base64Escape(prefix_ + "plans/") + '"',
                    Relay::Trap::request);
  changes(b, {"fleet", "apply"});
  ASSERT_TRUE(eventually([&] { return to_etcd_.has_caught(); }, 30s));
  EXPECT_THAT(c.ask({"consume", "spend/acme", "out=1000"}), Has(R"({"status": "busy"})"));
}

TEST_F(FleetPrices, HarmlessChangesNeedNoNewBalance) {
  be_patient();
  Daemon& a = host("a", including("30"));
  Daemon& b = host("b", including("30"));
  ASSERT_NO_FATAL_FAILURE(sign_up_generously(b));
  const std::string balance = stored(balance_key_);
  reload(a, "a",
         including("30") +
             "[[price]]\nmeter = 'out'\nversion = 'later'\nunit_price = '1'\nfrom = 2199-01-01\n"
             "[[price]]\nmeter = 'out'\nversion = 'own'\nunit_price = '1'\ntenant = 'globex'\n"
             "[[meter]]\nname = 'in'\n[[price]]\nmeter = 'in'\nversion = 'v'\nunit_price = '0.02'\n");
  changes(b, {"consume", "spend/acme", "in=100"});
  a.restart();
  ASSERT_TRUE(shows(a, R"({"connected": true})"));
  a.stop();
  reload(b, "b",
         including("30") + "quotas = [{name = 'seats/{tenant}', limit = 5}]\n[[plan]]\nname = 'more'\n");
  changes(b, {"fleet", "apply"});
  EXPECT_EQ(dollars_granted(b, 31), 31);
  EXPECT_EQ(stored(balance_key_), balance);
}

TEST_F(FleetPrices, AHostWithLowerPricesChargesTheBillingHostsEvenAfterARestartWhileCutOff) {
  relayed_ = {"b"};
  const Daemon& a = host("a", out_at("0.01"));
  Daemon& b = host("b", out_at("0.002"));
  sign_up(a, "acme", "5");
  ASSERT_TRUE(has_credit(b, "acme", "5.00"));
  const std::string id = hold(b, "out=200");
  to_etcd_.cut();
  b.kill();
  b.start();
  ASSERT_THAT(b.ask({"commit", id, "out=200"}), Has(R"({"status": "ok"})"));
  EXPECT_THAT(b.ask({"query", "spend/acme"}), Has(R"({"committed": 2000000})"));
  to_etcd_.mend();
  EXPECT_EQ(calls_granted(b), 3);
  EXPECT_TRUE(lists(b, R"({"disagreements": [{"quota": "[[price]]"}]})"));
}

TEST_F(FleetPrices, AHostThatHasNeverHadTheBillingHostsPricesSellsNothingOnCredit) {
  be_patient();
  const Daemon& b = host("b", out_at("0.002"));
  sign_up(b, "acme", "3");
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=100"}), Has(R"({"status": "unpriced"})"));
  changes(b, {"consume", "spend/postpaid", "out=100"});
  host("a", out_at("0.01"));
  EXPECT_EQ(calls_granted(b), 3);
}

TEST_F(FleetPrices, AHostThatJoinsDoesNotBringItsOwnPrices) {
  be_patient();
  const Daemon& a = host("a", out_at("0.01"));
  Daemon& b = start(budget("") + kBusiness + out_at("0.002"));
  b.write_config(host_config("b", out_at("0.002")));
  b.restart();
  sign_up(a, "acme", "3");
  ASSERT_TRUE(has_credit(b, "acme", "3.00"));
  EXPECT_EQ(calls_granted(b), 3);
}

TEST_F(FleetPrices, ARollingRiseCountsTheUsageThatOtherHostsHadNotSent) {
  be_patient();
  Daemon& a = start(slow_config("a", out_at("0.01")));
  Daemon& b = start(slow_config("b", out_at("0.01")));
  Daemon& c = start(slow_config("c", out_at("0.01")));
  sign_up(a, "acme", "10");
  changes(b, {"consume", "spend/acme", "out=200"});
  reload(c, "c", out_at("0.02"));
  changes(c, {"consume", "spend/acme", "out=100"});
  EXPECT_THAT(c.ask({"query", "spend/acme"}), Has(R"({"committed": 1000000})"));
  reload(a, "a", out_at("0.02"));
  EXPECT_EQ(calls_granted(a), 2) << stored(pool_key_);
  EXPECT_EQ(calls_granted(b) + calls_granted(c), 0);
  reload(b, "b", out_at("0.02"));
  EXPECT_TRUE(shows(b, R"({"disagreements": 0})"));
}

TEST_F(FleetPrices, ARiseWaitsForOtherHostsUsageThoughTheBillingHostsClockHasSteppedBack) {
  relayed_ = {"b"};
  const auto start_at = [&](const std::string& time, const std::string& name) -> Daemon& {
    write_programs_at(programs_, "@" + time);
    return *with_clocks_.emplace_back(&start(slow_config(name, out_at("0.01")), programs_.path()));
  };
  const Daemon& b = start_at("2025-06-10 12:30:00", "b");
  start_at("2025-06-10 12:30:00", "c");
  Daemon& a = start_at("2025-06-10 12:29:00", "a");
  sign_up(a, "acme", "20");
  ASSERT_TRUE(has_credit(b, "acme", "20.00"));
  changes(b, {"consume", "spend/acme", "out=800"});
  to_etcd_.cut();
  a.write_config(slow_config("a", out_at("0.02")));
  restart_at("2025-06-10 12:28:00", a);
  ASSERT_TRUE(shows(a, R"({"connected": true})"));
  EXPECT_THAT(a.ask({"consume", "spend/acme", "out=100"}), Has(R"({"status": "busy"})"));
  to_etcd_.mend();
  EXPECT_EQ(calls_granted(a), 2);
}

TEST_F(FleetPrices, ANewTenantIsServedWithNoBillingHostUntilPricesRiseWhateverTheClocksSay) {
  be_patient();
  Daemon& a = host_at("2025-06-10 12:28:00", "a", out_at("0.01"));
  const Daemon& b = host_at("2025-06-10 12:30:00", "b", out_at("0.01"));
  a.stop();
  sign_up(b, "acme", "10");
  changes(b, {"consume", "spend/acme", "out=400"});
  // The new prices reach etcd, and the balance that follows from them does not.
  to_etcd_.set_trap(absl::Base64Escape(balance_key_), Relay::Trap::request);
  a.write_config(host_config("a", out_at("0.02")));
  restart_at("2025-06-10 12:29:00", a);
  ASSERT_TRUE(eventually([&] { return to_etcd_.has_caught(); }, 30s));
  ASSERT_TRUE(lists(b, R"({"disagreements": [{"quota": "[[price]]"}]})"));
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=200"}), Has(R"({"status": "busy"})"));
  a.kill();
  a.start();
  EXPECT_EQ(calls_granted(b), 1);
}

TEST_F(FleetPrices, ATenantThatHasSpentWaitsForTheBillingHostWhenItBecomesPrepaid) {
  be_patient();
  Daemon& a = host("a", out_at("0.01"));
  const Daemon& b = host("b", out_at("0.01"));
  changes(b, {"consume", "spend/acme", "out=400"});
  ASSERT_TRUE(eventually([&] { return pool().pool.ever_spent() != 0; }));
  a.stop();
  sign_up(b, "acme", "10");
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=100"}), Has(R"({"status": "busy"})"));
  EXPECT_THAT(b.ask({"tenant", "show", "acme"}), Has(R"({"credit": null})"));
  a.start();
  EXPECT_EQ(calls_granted(b), 6);
}

TEST_F(FleetPrices, ANewTenantWhoseEventsNoBudgetWasChargedForWaitsForTheBillingHost) {
  be_patient();
  Daemon& a = host_at("2025-06-10 12:00:00", "a", kPlain);
  const Daemon& b = host_at("2025-06-10 12:00:00", "b", kPlain);
  const auto ingest = [&](const Daemon& daemon, const std::string& tenant) {
    ASSERT_THAT(daemon.ask({"ingest", "-"}, event_on("05-20", 700, tenant)), Has(R"({"accepted": 1})"));
    ASSERT_THAT(stored(prefix_ + "tenants/" + tenant + "/balance"), HasSubstr(R"("sequence":0)"));
  };
  ingest(a, "acme");
  a.stop();
  ingest(b, "globex");
  for (const std::string tenant : {"acme", "globex"}) {
    sign_up(b, tenant, "10");
    EXPECT_THAT(b.ask({"consume", "spend/" + tenant, "out=100"}), Has(R"({"status": "busy"})"));
  }
  a.start();
  EXPECT_EQ(calls_granted(b), 3);
  EXPECT_TRUE(has_credit(b, "globex", "3.00"));
}

TEST_F(FleetPrices, AFirstTopUpThatLumpSumsKeepFromCountingIsAwaited) {
  be_patient();
  Daemon& a = host("a", kFirstUnitBringsAFee);
  const Daemon& b = host("b", kFirstUnitBringsAFee);
  a.stop();
  sign_up(b, "acme", "10");
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=100"}), Has(R"({"status": "busy"})"));
  EXPECT_THAT(b.ask({"tenant", "show", "acme"}), Has(R"({"credit": null})"));
  EXPECT_THAT(b.ask({"query", "spend/acme"}), Has(R"({"available": 10000000})"));
  a.start();
  EXPECT_EQ(calls_granted(b), 5);
}

TEST_F(FleetPrices, ATenantThatWasPostpaidWaitsTooAndAsksEtcdSeldom) {
  be_patient();
  Daemon& a = host("a", out_at("0.01"));
  const Daemon& b = host("b", out_at("0.01"));
  changes(b, {"tenant", "set", "acme"});
  a.stop();
  sign_up(b, "acme", "10");
  const auto requests = [&] { return b.ask({"status"}).at("fleet").at("requests").get<int>(); };
  const int before = requests();
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=100"}), Has(R"({"status": "busy"})"));
  EXPECT_LT(requests() - before, 60);
  a.start();
  EXPECT_EQ(calls_granted(b), 10);
}

TEST_F(FleetPrices, AnExpiryTakesOnlyWhatOtherHostsCallsHaveLeftOfATopUp) {
  be_patient();
  write_programs_at(programs_, "@2025-06-10 23:59:50");
  const Daemon& a = *with_clocks_.emplace_back(&start(slow_config("a", kPlain), programs_.path()));
  const Daemon& b = *with_clocks_.emplace_back(&start(slow_config("b", kPlain), programs_.path()));
  sign_up(a, "acme", "10");
  changes(a, {"credit", "add", "acme", "10", "--key", "trial", "--expires", "2025-06-11"});
  changes(b, {"consume", "spend/acme", "out=800"});
  ASSERT_THAT(b.ask({"query", "spend/acme"}).value("updated_at", ""), HasSubstr("06-10T"));
  EXPECT_TRUE(has_credit(a, "acme", "10.00"));
}

TEST_F(FleetPrices, CreditThatASlowHostHoldsOrThatAnotherWaitsForIsNotExhausted) {
  relayed_ = {"b"};
  const Daemon& a = host("a", out_at("0.01"));
  const Daemon& b = host("b", out_at("0.01"));
  const Daemon& c = host("c", out_at("0.01"));
  sign_up(a, "acme", "10");
  ASSERT_TRUE(has_credit(b, "acme", "10.00"));
  changes(b, {"consume", "spend/acme", "out=100"});
  to_etcd_.cut();
  EXPECT_THAT(a.ask({"consume", "spend/acme", "out=900"}), Has(R"({"status": "busy"})"));
  EXPECT_THAT(c.ask({"consume", "spend/acme", "out=900"}), Has(R"({"status": "busy"})"));
  to_etcd_.mend();
  EXPECT_EQ(calls_granted(c), 9);
}

TEST_F(FleetPrices, ABalanceThatARestoredBillingHostMakesWhileCutOffReachesTheOthers) {
  relayed_ = {"a"};
  Daemon& a = host("a", out_at("0.01"));
  const Daemon& b = host("b", out_at("0.01"));
  sign_up(a, "acme", "10");
  ASSERT_TRUE(has_credit(a, "acme", "10.00"));
  const TempDir backup;
  a.stop();
  std::filesystem::copy(a.data_dir(), backup.path(), std::filesystem::copy_options::recursive);
  a.start();
  reload(a, "a", out_at("0.02"));
  changes(b, {"consume", "spend/acme", "out=100"});
  a.stop();
  std::filesystem::remove_all(a.data_dir());
  std::filesystem::copy(backup.path(), a.data_dir(), std::filesystem::copy_options::recursive);
  to_etcd_.cut();
  a.start();
  // By then it has given up waiting for the other hosts' usage, and has made a balance.
  std::this_thread::sleep_for(12s);
  to_etcd_.mend();
  ASSERT_TRUE(shows(a, R"({"connected": true})"));
  EXPECT_EQ(calls_granted(b), 4);
}

}  // namespace
}  // namespace allot::harness::credit
