// A prepaid tenant's credit while its billing host, a, cannot reach the pool or the other hosts.
#include <absl/strings/escaping.h>

#include "tests/system/fleet/credit_fixture.hpp"

namespace allot::harness::credit {
namespace {

TEST_F(FleetCredit, AFeeThatIsChargedWhileTheBillingHostIsCutOffIsNotLentWhenItComesBack) {
  const Daemon& a = host("a", kFirstUnitBringsAFee);
  const Daemon& b = host("b", kFirstUnitBringsAFee);
  ASSERT_NO_FATAL_FAILURE(bring_the_fee(a, b, [&] { to_etcd_.cut(); }));
  // Its first report is lost, so the tenants reach etcd before the charge does.
  to_etcd_.set_trap(absl::Base64Escape(pool_key_), Relay::Trap::request);
  to_etcd_.mend();
  const std::uint64_t dollars = dollars_granted(b, 4);
  EXPECT_TRUE(eventually([&] { return to_etcd_.has_caught(); }, 30s));
  EXPECT_TRUE(has_credit(b, "acme", "0.00"));
  EXPECT_EQ(dollars + dollars_granted(b, 0), 4);
}

TEST_F(FleetCredit, ABalanceWaitsForItsOwnPoolAloneAndAcrossAKill) {
  Daemon& a = host("a", kFirstUnitBringsAFee);
  const Daemon& b = host("b", kFirstUnitBringsAFee);
  std::string pool;
  std::string withholding;
  ASSERT_NO_FATAL_FAILURE(bring_the_fee(a, b, [&] {
    withholding = stored(balance_key_);
    pool = stored(pool_key_);
    store(pool_key_, "unreadable");
  }));
  for (const char* other : {"globex", "initech"}) {
    sign_up(b, other, "7");
    EXPECT_TRUE(has_credit(b, other, "2.00"));
    EXPECT_EQ(stored(balance_key_), withholding);
    a.kill();
    a.start();
  }
  a.kill();
  store(pool_key_, pool);
  const std::uint64_t dollars = dollars_granted(b, 0);
  ASSERT_LE(dollars, 4);
  a.start();
  EXPECT_TRUE(eventually([&] { return stored(balance_key_) != withholding; }, 30s));
  EXPECT_EQ(dollars + dollars_granted(b, 4 - dollars), 4);
}

TEST_F(FleetCredit, ABalanceThatWaitsOutlastsTheSegment) {
  const Daemon& a = host("a", kFirstUnitBringsAFee);
  const Daemon& b = host("b", kFirstUnitBringsAFee);
  std::string pool;
  ASSERT_NO_FATAL_FAILURE(bring_the_fee(a, b, [&] {
    pool = stored(pool_key_);
    store(pool_key_, "unreadable");
  }));
  sign_up(b, "globex", "7");
  ASSERT_TRUE(has_credit(b, "globex", "2.00"));
  for (const Path& file : std::filesystem::directory_iterator(a.segment_dir())) std::filesystem::remove(file);
  ASSERT_TRUE(eventually([&] { return a.log().find("moving to a new segment") != std::string::npos; }));
  store(pool_key_, pool);
  EXPECT_TRUE(has_credit(b, "acme", "4.00"));
}

TEST_F(FleetCredit, ARefusalSaysWhetherATopUpOrTheNextWindowWillHelp) {
  const Daemon& a = host("a", kPlain);
  const Daemon& b = host("b", kPlain);
  const auto consume = [&] { return b.ask({"consume", "spend/acme", "out=100"}); };
  sign_up(b, "acme", "20");
  ASSERT_EQ(dollars_granted(a, 20), 20);
  EXPECT_TRUE(comes_to(consume, R"({"status": "exhausted", "cause": "credit", "retry_after_ms": null})"));
  changes(b, {"credit", "add", "acme", "60", "--key", "second"});
  ASSERT_EQ(dollars_granted(b, 30), 30);
  Json refusal;
  ASSERT_TRUE(comes_to([&] { return refusal = consume(); }, R"({"status": "exhausted"})"));
  EXPECT_FALSE(refusal.contains("cause")) << refusal;
  EXPECT_TRUE(refusal["retry_after_ms"].is_number()) << refusal;
}

TEST_F(FleetCredit, ADiscountReachesCreditOnEveryHost) {
  const std::string sold = std::string(kPlain) + "[[contract]]\ntenant = 'acme'\ndiscount_percent = 20\n";
  const Daemon& a = host("a", sold);
  const Daemon& b = host("b", sold);
  sign_up(b, "acme", "8");
  ASSERT_TRUE(has_credit(b, "acme", "8.00"));
  EXPECT_EQ(dollars_granted(b, 10), 10);
  changes(b, {"credit", "add", "acme", "4", "--key", "second"});
  for (const Daemon* const daemon : {&a, &b}) EXPECT_TRUE(has_credit(*daemon, "acme", "4.00"));
  EXPECT_EQ(dollars_granted(a, 5), 5);
}

TEST_F(FleetCredit, AContractsCreditEndsWithItsLastPeriodWhileTheBillingHostIsDown) {
  const std::string sold =
      std::string(kPlain) +
      "[[credit]]\ntenant = 'acme'\nname = 'welcome'\namount = '10'\nthrough = '2025-06'\n";
  Daemon& a = host_at("2025-06-30 12:00:00", "a", sold);
  Daemon& b = host_at("2025-06-30 12:00:00", "b", sold);
  sign_up(b, "acme", "3");
  ASSERT_TRUE(has_credit(b, "acme", "13.00"));
  stop_for_good(a);
  restart_at("2025-07-01 00:00:00", b);
  EXPECT_EQ(dollars_granted(b, 3), 3);
}

TEST_F(FleetCredit, IncludedUsageGoesWithItsPlanWhileTheBillingHostIsDown) {
  const std::string sold =
      std::string(kPlain) + "[[plan]]\nname = 'generous'\nprepaid = true\nincluded = '30'\n";
  Daemon& a = host_at("2025-06-06 12:00:00", "a", sold);
  Daemon& b = host_at("2025-06-06 12:00:00", "b", sold);
  changes(b, {"tenant", "set", "acme", "--plan", "generous", "--from", "2025-06-01"});
  changes(b, {"credit", "add", "acme", "3", "--key", "first"});
  ASSERT_TRUE(may_spend(b, 33));
  stop_for_good(a);
  changes(b, {"tenant", "set", "acme", "--plan", "prepaid"});
  EXPECT_EQ(dollars_granted(b, 8), 8) << "five days of thirty are included";
}

TEST_F(FleetCredit, EveryHostShowsCreditWithoutIncludedUsage) {
  const std::string sold =
      std::string(kPlain) + "[[plan]]\nname = 'generous'\nprepaid = true\nincluded = '5'\n";
  const Daemon& a = host("a", sold);
  const Daemon& b = host("b", sold);
  changes(b, {"tenant", "set", "acme", "--plan", "generous", "--from", "2025-06-01"});
  changes(b, {"credit", "add", "acme", "20", "--key", "first"});
  ASSERT_TRUE(may_spend(b, 25));
  for (const char* credit : {"20.00", "19.00"}) {
    changes(b, {"consume", "spend/acme", "out=300"});
    EXPECT_TRUE(has_credit(a, "acme", credit));
    EXPECT_TRUE(has_credit(b, "acme", credit));
  }
}

TEST_F(FleetCredit, AnEventThatEveryHostIsSentTakesCreditOnceHoweverOftenItIsForwarded) {
  be_patient();
  const Daemon& a = host("a", kPlain);
  Daemon& b = host("b", kPlain);
  Daemon& c = host("c", kPlain);
  sign_up(a, "acme", "40");
  const std::string event =
      fmt::format(R"({{"specversion":"1.0","id":"1","source":"s","type":"out","subject":"acme","time":"{}",)"
                  R"("data":{{"quantity":1000}}}})",
                  absl::FormatTime(absl::Now()));
  ASSERT_THAT(b.ask({"ingest", "-"}, event), Has(R"({"accepted": 1})"));
  ASSERT_THAT(c.ask({"ingest", "-"}, event), Has(R"({"accepted": 1})"));
  const auto has_duplicates = [&](int count) {
    return comes_to([&] { return a.ask({"status"}); },
                    fmt::format(R"({{"metering": {{"events": {{"duplicate": {}}}}}}})", count));
  };
  ASSERT_TRUE(has_duplicates(1));
  for (Daemon* const daemon : {&b, &c}) {
    daemon->stop();
    std::filesystem::remove(Path(daemon->data_dir()) / "fleet/sent-to-a.json");
    daemon->start();
  }
  ASSERT_TRUE(has_duplicates(3));
  EXPECT_TRUE(has_credit(a, "acme", "30.00"));
  EXPECT_EQ(dollars_granted(b, 30), 30);
}

TEST_F(FleetCredit, HostsThatAreCutOffDoNotEachSpendWhatAnExpiryLeaves) {
  relayed_.insert("b");
  Daemon& a = host_at("2025-06-10 23:50:00", "a", kPlain);
  Daemon& b = host_at("2025-06-10 23:50:00", "b", kPlain);
  sign_up(a, "acme", "3");
  changes(a, {"credit", "add", "acme", "40", "--key", "trial", "--expires", "2025-06-11"});
  // Each keeps the allowance of a hold that ends while it is cut off.
  const std::map<Daemon*, std::string> holds{{&a, hold(a, "out=300")}, {&b, hold(b, "out=300")}};
  to_etcd_.cut();
  for (const auto& [daemon, id] : holds) {
    restart_at("2025-06-11 00:00:00", *daemon);
    ASSERT_TRUE(lists(*daemon, R"({"loans": [{"cut_off": true}]})"));
    ASSERT_THAT(daemon->ask({"release", id}), Has(R"({"status": "ok"})"));
  }
  const std::uint64_t dollars = dollars_granted(a, 0) + dollars_granted(b, 0);
  ASSERT_LE(dollars, 3);
  to_etcd_.mend();
  EXPECT_EQ(dollars + dollars_granted(b, 3 - dollars), 3);
}

// The billing host charges the fee to its own copy of the budget, which only a pool would hear of.
TEST_F(FleetCredit, APrepaidBudgetCannotHaveAHome) {
  Daemon& a = host("a", kFirstUnitBringsAFee);
  a.write_config(host_config("a", kFirstUnitBringsAFee, "home = 'b'"));
  EXPECT_THAT(a.ask({"reload"}).value("message", ""), HasSubstr(R"(needs scope = "fleet")"));
}

TEST_F(FleetCredit, AFreeOnOneHostDoesNotGiveAnotherTheCreditAgain) {
  const Daemon& a = host("a", kPlain);
  const Daemon& b = host("b", kPlain);
  sign_up(a, "acme", "3");
  changes(a, {"consume", "spend/acme", "out=300"});
  EXPECT_THAT(a.ask({"free", "spend/acme", "3.00"}).value("message", ""), HasSubstr("prepaid plan"));
  EXPECT_EQ(dollars_granted(b, 0), 0);
}

TEST_F(FleetCredit, WhatAHostSpentInEarlierMonthsAloneIsNotLentOnceItJoinsAFleet) {
  write_programs_at(programs_, "@2025-06-10 12:00:00");
  Daemon& a = *with_clocks_.emplace_back(&start(budget("") + kBusiness + kPlain, programs_.path()));
  sign_up(a, "acme", "10");
  changes(a, {"consume", "spend/acme", "out=700"});
  restart_at("2025-07-10 12:00:00", a);
  ASSERT_TRUE(comes_to([&] { return a.ask({"query", "spend/acme"}); }, R"({"committed": 0})"));
  a.write_config(host_config("a", kPlain));
  a.restart();
  const Daemon& b = host_at("2025-07-10 12:00:00", "b", kPlain);
  EXPECT_TRUE(has_credit(b, "acme", "3.00"));
  EXPECT_EQ(dollars_granted(b, 3), 3);
}

TEST_F(FleetCredit, WhatWasFreedBeforeThePrepaidPlanIsNotCredit) {
  be_patient();
  const auto postpaid = [&](const std::string& name) {
    return absl::StrReplaceAll(host_config(name, kPlain),
                               {{"[[plan]]\nname = 'prepaid'\nprepaid = true", ""}});
  };
  Daemon& a = start(postpaid("a"));
  const Daemon& b = start(postpaid("b"));
  changes(a, {"consume", "spend/acme", "out=700"});
  changes(a, {"free", "spend/acme", "7.00"});
  a.write_config(host_config("a", kPlain));
  changes(a, {"reload"});
  sign_up(a, "acme", "10");
  EXPECT_TRUE(has_credit(b, "acme", "3.00"));
  EXPECT_EQ(dollars_granted(b, 3) + dollars_granted(a, 0), 3);
}

TEST_F(FleetCredit, WhatAHostFreedOrSpentUnderAnotherNameBeforeItJoinedIsNotCredit) {
  be_patient();
  Daemon& a = start(absl::StrReplaceAll(budget("") + kBusiness + kPlain, {{"'spend/", "'cost/"}}));
  changes(a, {"consume", "cost/acme", "out=700"});
  changes(a, {"free", "cost/acme", "2.00"});
  a.write_config(host_config("a", kPlain));
  a.restart();
  const Daemon& b = host("b", kPlain);
  sign_up(a, "acme", "10");
  EXPECT_TRUE(has_credit(b, "acme", "3.00"));
  EXPECT_EQ(dollars_granted(b, 3) + dollars_granted(a, 0), 3);
}

TEST_F(FleetCredit, EachFeeLowersThePoolsCreditWhileTheBillingHostIsDown) {
  const std::string sold = std::string(kPlain) + "[[plan]]\nname = 'monthly'\nprepaid = true\nfee = '4'\n" +
                           "[[plan]]\nname = 'postpaid'\n";
  Daemon& a = host_at("2025-06-10 12:00:00", "a", sold);
  Daemon& b = host_at("2025-06-10 12:00:00", "b", sold);
  changes(a, {"tenant", "set", "acme", "--plan", "monthly", "--from", "2025-06-01"});
  changes(a, {"tenant", "set", "acme", "--plan", "postpaid", "--from", "2025-08-20"});
  changes(a, {"credit", "add", "acme", "20", "--key", "first"});
  stored(balance_key_);
  stop_for_good(a);
  changes(b, {"consume", "spend/acme", "out=100"});
  ASSERT_TRUE(pool_comes_to(20 * kDollar));
  restart_at("2025-07-10 12:00:00", b);
  EXPECT_TRUE(pool_comes_to(16 * kDollar));
  restart_at("2025-08-10 12:00:00", b);
  EXPECT_TRUE(pool_comes_to(12 * kDollar));
  restart_at("2025-08-20 12:00:00", b);
  EXPECT_TRUE(pool_comes_to(std::nullopt));
}

// With only its own usage, b would charge the fee a second time.
TEST_F(FleetCredit, AHostThatRestartsDoesNotActAsTheBillingHost) {
  be_patient();
  Daemon& a = host("a", kFirstUnitBringsAFee);
  Daemon& b = host("b", kFirstUnitBringsAFee);
  sign_up(a, "acme", "10");
  ASSERT_TRUE(has_credit(b, "acme", "5.00"));
  changes(b, {"consume", "spend/acme", "out=100"});
  ASSERT_TRUE(comes_to([&] { return a.ask({"query", "spend/acme"}); }, R"({"committed": 5000000})"));
  ASSERT_TRUE(has_credit(b, "acme", "4.00"));
  b.restart();
  ASSERT_TRUE(shows(b, R"({"connected": true})"));
  EXPECT_EQ(dollars_granted(b, 4), 4);
  EXPECT_THAT(b.ask({"query", "spend/acme"}), Has(R"({"committed": 5000000})"));
}

TEST_F(FleetCredit, ABillingHostThatCannotUseAPlanDoesNotGiveItsFeeBack) {
  be_patient();
  const std::string sold =
      std::string(kPlain) + "[[credit]]\ntenant = 'acme'\nname = 'welcome'\namount = '1'\n";
  const Daemon& a = host_at("2025-07-10 12:00:00", "a", sold + "[[quota]]\nname = 'jobs/*'\nrate = '9/s'\n");
  const Daemon& b = host_at(
      "2025-07-10 12:00:00", "b",
      sold + "[[plan]]\nname = 'monthly'\nfee = '4'\nquotas = [{name = 'jobs/{tenant}', limit = 5}]\n");
  changes(b, {"tenant", "set", "acme", "--plan", "monthly", "--from", "2025-06-01"});
  sign_up(b, "acme", "10");
  ASSERT_TRUE(comes_to([&] { return a.ask({"tenant", "show", "acme"}); }, R"({"prepaid": true})"));
  ASSERT_EQ(dollars_granted(b, 0), 0);
  a.write_config(host_config("a", sold));
  changes(a, {"reload"});
  EXPECT_EQ(dollars_granted(b, 7), 7) << "10.00 and the contract's 1.00, less the fee";
}

TEST_F(FleetCredit, ARenamedBudgetDoesNotLendTheCreditAgain) {
  be_patient();
  const Daemon& a = host("a", kPlain);
  Daemon& b = host("b", kPlain);
  sign_up(b, "acme", "3");
  ASSERT_EQ(dollars_granted(b, 3), 3);
  b.write_config(with_renamed_budget("b"));
  EXPECT_THAT(b.ask({"reload"}), IsInvalid(R"(cannot rename the budget "spend/{tenant}")"));

  EXPECT_THAT([&] { b.restart(); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr(R"(must stay "spend/{tenant}")")));

  Daemon& c = start(with_renamed_budget("c"));
  ASSERT_TRUE(shows(c, R"({"connected": true})"));
  EXPECT_THAT(c.log(), HasSubstr("[billing] budget: this host has cost/{tenant}"));
  EXPECT_TRUE(
      comes_to([&] { return c.ask({"consume", "cost/acme", "out=100"}); }, R"({"cause": "cut_off"})"));
  EXPECT_THAT(c.ask({"query", "cost/acme"}), Has(R"({"committed": 0})"));
  EXPECT_THAT(c.ask({"fleet", "apply"}), IsInvalid(R"("spend/acme" is in use)"));
  c.write_config(host_config("c", kPlain));
  c.restart();
  changes(a, {"credit", "add", "acme", "2", "--key", "second"});
  EXPECT_EQ(dollars_granted(c, 2), 2);
}

TEST_F(FleetCredit, ABudgetThatWasNeverUsedCanBeRenamed) {
  be_patient();
  Daemon& a = host("a", kPlain);
  sign_up(a, "acme", "3");
  a.write_config(with_renamed_budget("a"));
  a.restart();
  ASSERT_TRUE(shows(a, R"({"connected": true, "disagreements": 1})"));
  EXPECT_THAT(a.ask({"fleet", "apply"}),
              Has(R"({"changes": [{"quota": "[billing] budget", "to": "cost/{tenant}"}]})"));
  EXPECT_TRUE(shows(a, R"({"disagreements": 0})"));
  EXPECT_TRUE(spends(a, "cost/acme", 3 * kDollar, kDollar));
}

TEST_F(FleetCredit, AHostThatHasYetToReadTheTenantsBorrowsNothingForThem) {
  be_patient();
  relayed_ = {"b"};
  sign_up(host("a", kPlain), "acme", "3");
  to_etcd_.set_trap(R"("request_range":{"key":")" + absl::Base64Escape(prefix_ + "tenants/") + '"',
                    Relay::Trap::request);
  Daemon& b = host("b", kPlain);
  ASSERT_TRUE(eventually([&] { return to_etcd_.has_caught(); }, 30s));
  ASSERT_TRUE(spends(b, "spend/stranger", kDollar, kDollar));
  ASSERT_EQ(dollars_granted(b, 0), 0);
  b.kill();
  b.start();
  EXPECT_EQ(dollars_granted(b, 3), 3);
}

TEST_F(FleetCredit, AnApplyLeavesThePoolACreditThatIsNewerThanItsHosts) {
  be_patient();
  const Daemon& a = host("a", kPlain);
  Daemon& b = host("b", kPlain);
  sign_up(a, "acme", "10");
  changes(b, {"consume", "spend/acme", "out=100"});
  b.stop();
  fleet::PoolRecord newer = pool();
  newer.pool.terms.credit = 2 * kDollar;
  newer.pool.terms_version += 100;
  store(pool_key_, fleet::encode(newer));
  changes(a, {"fleet", "apply"});
  EXPECT_EQ(pool().pool.terms.credit, 2 * kDollar);
}

}  // namespace
}  // namespace allot::harness::credit
