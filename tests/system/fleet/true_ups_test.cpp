// A fleet's budget follows the invoice, whichever host took the calls.
#include <httplib.h>

#include <fstream>

#include "tests/system/fleet/true_ups_fixture.hpp"

namespace allot::harness::credit {
namespace {

constexpr const char* kAllCheaperFrom40 =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'volume'\n"
    "tiers = [{up_to = 40, unit_price = '1'}, {unit_price = '0.2'}]\n";

TEST_F(FleetTrueUps, WhatOtherHostsChargedBeyondTheInvoiceComesBackToTheLimitUntilItsWindowEnds) {
  be_patient();
  Daemon& a = start_at("2025-06-30 23:00:00", slow_config("a", kCheaperFrom10));
  Daemon& b = start_at("2025-06-30 23:00:00", slow_config("b", kCheaperFrom10));
  Daemon& c = start_at("2025-06-30 23:00:00", slow_config("c", kCheaperFrom10));
  changes(a, {"tenant", "set", "acme"});
  changes(b, {"consume", "spend/acme", "out=30"});
  changes(c, {"consume", "spend/acme", "out=10"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"spent": 16000000, "refunded": 24000000}]})"));
  a.restart();
  EXPECT_EQ(dollars_granted(b, 34), 34);
  for (Daemon* const daemon : {&a, &b, &c}) restart_at("2025-07-01 00:00:00", *daemon);
  EXPECT_EQ(dollars_granted(b, 50), 50);
}

TEST_F(FleetTrueUps, UsageAndItsRefundLeaveAndComeBackWithANewAnchorDay) {
  be_patient();
  Daemon& a = host_at("2025-06-10 12:00:00", "a", kCheaperFrom10);
  Daemon& b = host_at("2025-06-10 12:00:00", "b", kCheaperFrom10);
  changes(b, {"consume", "spend/acme", "out=30"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"refunded": 16000000}]})"));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-20 12:00:00", *daemon);
  changes(a, {"tenant", "set", "acme", "--anchor-day", "17"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"spent": 0, "refunded": 0}]})"));
  changes(a, {"tenant", "set", "acme", "--anchor-day", "1"});
  ASSERT_TRUE(has_spent(a, 14));
  EXPECT_EQ(dollars_granted(b, 36), 36);
}

TEST_F(FleetTrueUps, CreditThatATierGivesBackNeedsNoRollUpAndComesBackOnce) {
  be_patient();
  const Daemon& a = start(slow_config("a", kCheaperFrom10));
  const Daemon& b = start(slow_config("b", kCheaperFrom10));
  const Daemon& c = start(slow_config("c", kCheaperFrom10));
  sign_up(a, "acme", "20");
  changes(b, {"consume", "spend/acme", "out=10"});
  changes(c, {"consume", "spend/acme", "out=10"});
  EXPECT_EQ(dollars_granted(b, 8), 8);
}

TEST_F(FleetTrueUps, TieredCallsCountOnceBeforeAndAfterTheyAreFactsAndAcrossKills) {
  be_patient();
  Daemon& a = tiered_host("a");
  Daemon& b = tiered_host("b");
  changes(b, {"consume", "spend/acme", "out=30"});
  EXPECT_TRUE(invoices(a, "14.00"));
  EXPECT_THAT(a.allot({"invoice", "explain", "acme", "2025-06", "1"}).out,
              HasSubstr("Other hosts' latest calls"));
  a.kill();
  a.start();
  EXPECT_TRUE(invoices(a, "14.00"));
  changes(b, {"consume", "spend/acme", "out=5"});
  EXPECT_TRUE(invoices(a, "15.00"));
  EXPECT_THAT(a.ask({"status"}), Has(R"({"metering": {"facts": 0}})"));
  b.kill();
  b.start();
  ASSERT_TRUE(comes_to([&] { return a.ask({"status"}); }, R"({"metering": {"facts": 1}})"));
  EXPECT_THAT(invoice(a), Has(R"({"total": "15.00"})"));
  changes(b, {"consume", "spend/acme", "out=5"});
  EXPECT_TRUE(invoices(a, "16.00"));
  EXPECT_TRUE(has_spent(a, 16));
}

TEST_F(FleetTrueUps, ATrueUpOutlastsItsProjectionAndANewKeyWhileTheHostOfItsCallsIsDown) {
  be_patient();
  const std::string key = secrets_.path() / "key";
  ASSERT_EQ(run({built_programs() / "allot", "key", "new", key}).code, 0);
  Daemon& a = start_at("2025-06-10 12:00:00",
                       slow_config("a", kDearerFrom10) + fmt::format("[encryption]\nkey_file = '{}'\n", key));
  Daemon& b = start_at("2025-06-10 12:00:00", slow_config("b", kDearerFrom10));
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 30));
  EXPECT_THAT(a.allot({"invoice", "list"}).out, HasSubstr("acme"));
  b.kill();
  changes(a, {"billing", "rebuild"});
  a.kill();
  EXPECT_EQ(run({"grep", "-r", "acme", a.data_dir() + "/fleet"}).code, 1);
  std::filesystem::remove_all(a.data_dir() + "/billing");
  ASSERT_EQ(run({built_programs() / "allot", "key", "rotate", key}).code, 0);
  a.start();
  EXPECT_THAT(invoice(a), Has(R"({"total": "30.00"})"));
  b.start();
  ASSERT_TRUE(comes_to([&] { return a.ask({"status"}); }, R"({"metering": {"facts": 1}})"));
  a.kill();
  a.start();
  EXPECT_THAT(invoice(a), Has(R"({"total": "30.00"})"));
  EXPECT_EQ(dollars_granted(b, 20), 20);
}

TEST_F(FleetTrueUps, StoredSumsOfVersion1OpenAndDamagedOnesStopAStart) {
  Daemon& a = tiered_host("a");
  a.stop();
  const Path file = Path(a.data_dir()) / "fleet/sums.db";
  std::ofstream(file) << std::string(4096, 'x');
  EXPECT_THAT([&] { a.start(); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr("sums.db: ")));
  std::filesystem::copy_file(ALLOT_SOURCE_DIR "/tests/system/fleet/golden/sums-1.db", file,
                             std::filesystem::copy_options::overwrite_existing);
  a.start();
  EXPECT_THAT(invoice(a), Has(R"({"total": "14.00"})"));
}

TEST_F(FleetTrueUps, ATenantWhoseSumsFillSeveralRequestsNeedsNoRollUp) {
  be_patient();
  const auto roomy = [&](const std::string& name) {
    const std::string plain =
        "[[meter]]\nname = 'in'\n[[price]]\nmeter = 'in'\nversion = 'v'\nunit_price = '0.001'\n";
    return absl::StrReplaceAll(slow_config(name, kDearerFrom10 + plain), {{"max_quotas = 256\n", ""}});
  };
  Daemon& a = start_at("2025-06-10 12:00:00", roomy("a"));
  const Daemon& b = start_at("2025-06-10 12:00:00", roomy("b"));
  a.stop();
  const Client client = Client::connect(b.socket());
  for (int call = 0; call < 10'000; ++call) {
    const std::string user = fmt::format("{:200}", call);
    // One tenant may not be the first with so many values.
    for (const std::string& budget : {fmt::format("spend/{}", call / 4000), std::string("spend/acme")}) {
      ASSERT_TRUE(eventually([&] {
        return client.consume_usage(client.quota(budget), {{"in", 1}}, {{"user", user}}).has_value();
      }));
    }
  }
  changes(b, {"consume", "spend/acme", "out=15"});
  a.start();
  EXPECT_TRUE(invoices(a, "30.00"));
  EXPECT_TRUE(comes_to([&] { return a.ask({"query", "spend/acme"}); }, R"({"committed": 5000000})"));
  EXPECT_THAT(a.ask({"status"}), Has(R"({"metering": {"facts": 0}})"));
}

TEST_F(FleetTrueUps, AMeteredQuotaTakesCreditOnEveryHost) {
  be_patient();
  const auto metered = [&](const std::string& name) {
    return absl::StrReplaceAll(slow_config(name, kCheaperFrom10),
                               {{"name = 'out'\n", "name = 'out'\nquota = 'tokens/{tenant}'\n"}}) +
           "[[quota]]\nname = 'tokens/*'\nlimit = 1000\n";
  };
  const Daemon& a = start_at("2025-06-10 12:00:00", metered("a"));
  const Daemon& b = start_at("2025-06-10 12:00:00", metered("b"));
  sign_up(a, "acme", "12");
  ASSERT_TRUE(has_credit(b, "acme", "12.00"));
  ASSERT_TRUE(spends(b, "tokens/acme", 10));
  ASSERT_TRUE(spends(a, "tokens/acme", 10));
  EXPECT_TRUE(has_credit(a, "acme", "0.00"));
  EXPECT_EQ(
      spend_until(a, "tokens/acme", Status::exhausted) + spend_until(b, "tokens/acme", Status::exhausted), 0);
}

TEST_F(FleetTrueUps, APrepaidTenantPaysNoTierThatANewAnchorDayHasTakenBack) {
  be_patient();
  const Daemon& a = tiered_host("a");
  const Daemon& b = tiered_host("b");
  sign_up(a, "acme", "16");
  ASSERT_THAT(a.ask({"ingest", "-"}, event_on("06-05", 20)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(a, 12));
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_credit(b, "acme", "3.80"));
  changes(a, {"tenant", "set", "acme", "--anchor-day", "8"});
  ASSERT_TRUE(has_credit(b, "acme", "3.00"));
  EXPECT_THAT(b.ask({"consume", "spend/acme", "out=9"}), testing::Not(Has(R"({"status": "ok"})")));
}

TEST_F(FleetTrueUps, AYearlyBudgetKeepsItsRefundThroughANewCalendar) {
  be_patient();
  const Daemon& a = start_at("2025-06-10 12:00:00", with_window("'year'", "a", kCheaperFrom10));
  const Daemon& b = start_at("2025-06-10 12:00:00", with_window("'year'", "b", kCheaperFrom10));
  changes(b, {"consume", "spend/acme", "out=30"});
  ASSERT_TRUE(has_spent(a, 14));
  changes(a, {"tenant", "set", "acme", "--anchor-day", "5", "--time-zone", "Asia/Tokyo"});
  changes(b, {"consume", "spend/acme", "out=10"});
  EXPECT_TRUE(has_spent(a, 16));
}

TEST_F(FleetTrueUps, AHostChargesByTheTierThatOtherHostsCallsHaveReached) {
  be_patient();
  const Daemon& a = tiered_host("a");
  const Daemon& b = tiered_host("b");
  changes(a, {"consume", "spend/acme", "out=10"});
  ASSERT_TRUE(comes_to([&] { return a.ask({"explain", "spend/acme", "out=5"}); }, R"({"amount": 1000000})"));
  changes(b, {"consume", "spend/acme", "out=5"});
  EXPECT_TRUE(comes_to([&] { return b.ask({"explain", "spend/acme", "out=5"}); }, R"({"amount": 1000000})"));
  EXPECT_TRUE(has_spent(a, 11));
}

TEST_F(FleetTrueUps, ACallsCostComesWithItsPlainMeters) {
  be_patient();
  const std::string sold =
      std::string(kCheaperFrom10) +
      "[[meter]]\nname = 'in'\n[[price]]\nmeter = 'in'\nversion = 'v'\nunit_price = '2'\n";
  const Daemon& a = start_at("2025-06-10 12:00:00", slow_config("a", sold));
  const Daemon& b = start_at("2025-06-10 12:00:00", slow_config("b", sold));
  changes(b, {"consume", "spend/acme", "in=3,out=20"});
  EXPECT_TRUE(has_spent(a, 18));
  changes(b, {"consume", "spend/acme", "out=10,in=1"});
  EXPECT_TRUE(has_spent(a, 22));
}

TEST_F(FleetTrueUps, ADailyBudgetGetsBackNoMoreThanItWasChargedThatDay) {
  be_patient();
  Daemon& a = start_at("2025-06-10 12:00:00", with_window("'day'", "a", kAllCheaperFrom40));
  Daemon& b = start_at("2025-06-10 12:00:00", with_window("'day'", "b", kAllCheaperFrom40));
  changes(b, {"consume", "spend/acme", "out=38"});
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-11 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "out=7"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"spent": 0, "refunded": 7000000}]})"));
  EXPECT_EQ(dollars_granted(b, 50), 50);
}

TEST_F(FleetTrueUps, AWeekThatAPeriodBeginsInGetsBackNoMoreThanItWasCharged) {
  be_patient();
  Daemon& a = start_at("2025-06-10 12:00:00", with_window("'week'", "a", kAllCheaperFrom40));
  Daemon& b = start_at("2025-06-10 12:00:00", with_window("'week'", "b", kAllCheaperFrom40));
  changes(b, {"consume", "spend/acme", "out=38"});
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-07-01 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "out=2"});
  ASSERT_TRUE(
      comes_to([&] { return a.ask({"invoice", "show", "acme", "2025-07"}); }, R"({"total": "2.00"})"));
  ASSERT_THAT(a.ask({"ingest", "-"}, event_on("06-20", 7)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(lists(a, R"({"quotas": [{"spent": 0, "refunded": 2000000}]})"));
}

TEST_F(FleetTrueUps, ADailyBudgetGetsBackTheRestOfAPackageFromAnEarlierDay) {
  be_patient();
  Daemon& a = start_at("2025-06-10 12:00:00", with_window("'day'", "a", kPackagesOf10));
  Daemon& b = start_at("2025-06-10 12:00:00", with_window("'day'", "b", kPackagesOf10));
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_spent(a, 10));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-11 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "out=9"});
  EXPECT_TRUE(lists(a, R"({"quotas": [{"spent": 0, "refunded": 9000000}]})"));
}

TEST_F(FleetTrueUps, EventsThatANewAnchorDayMovesOutOfThePeriodLeaveItsBudget) {
  be_patient();
  const Daemon& a = host_at("2025-06-20 12:00:00", "a", kPlain);
  const Daemon& b = host_at("2025-06-20 12:00:00", "b", kPlain);
  ASSERT_THAT(b.ask({"ingest", "-"}, event_on("06-05", 3000)), Has(R"({"accepted": 1})"));
  changes(b, {"consume", "spend/acme", "out=500"});
  ASSERT_TRUE(has_spent(a, 35));
  changes(a, {"tenant", "set", "acme", "--anchor-day", "17"});
  ASSERT_TRUE(has_spent(a, 5));
  EXPECT_EQ(dollars_granted(b, 45), 45);
}

TEST_F(FleetTrueUps, CheapUnitsDoNotReachAFeeThatTheBillingHostHasYetToWithhold) {
  be_patient();
  const std::string sold =
      "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
      "tiers = [{up_to = 10, unit_price = '1'}, {up_to = 40, unit_price = '0.01'}, "
      "{unit_price = '0.01', flat_fee = '20'}]\n";
  Daemon& a = start_at("2025-06-10 12:00:00", slow_config("a", sold));
  const Daemon& b = start_at("2025-06-10 12:00:00", slow_config("b", sold));
  sign_up(a, "acme", "15");
  ASSERT_TRUE(has_credit(b, "acme", "15.00"));
  a.stop();
  changes(b, {"consume", "spend/acme", "out=10"});
  const auto is_granted = [&] { return b.ask({"consume", "spend/acme", "out=31"}).at("status") == "ok"; };
  EXPECT_FALSE(eventually(is_granted, 2s));
}

TEST_F(FleetTrueUps, SumsThatCannotBeReadOrAreOutOfReachChangeNothing) {
  const Daemon& a = tiered_host("a");
  httplib::Client web(own_address(), port_);
  web.set_bearer_token_auth("secret");
  const std::string good =
      R"({"version":1,"fact_log":1,"from":1,"kinds":[["out?","out",true,1749557700000]],)"
      R"("tenants":{"acme":[[0,1,5,5,30,30000000]]}})";
  for (const auto& [from, to] : {std::pair(R"("version":1)", R"("version":2)"),
                                 {"[0,1,", "[1,1,"},
                                 {"5,5,30", "5,6,30"},
                                 {"5,30,", "5,-30,"},
                                 {"out?", "out?{"},
                                 {"out?", "in?"},
                                 {"1749557700000", "-1"},
                                 {"]]}", R"(]],"b/c":[]})"},
                                 {"]]}", R"(]],"b":[[[]]]})"},
                                 {"}}", ""}}) {
    const std::string bad = absl::StrReplaceAll(good, {{from, to}});
    EXPECT_EQ(web.Post("/v1/fleet/sums", bad, "application/json")->status, 400) << bad;
  }
  // A part counts only with all the others.
  for (const char* place : {R"({"part":0,"more":true,"version")", R"({"part":2,"more":false,"version")"}) {
    const std::string part = absl::StrReplaceAll(good, {{R"({"version")", place}});
    EXPECT_EQ(web.Post("/v1/fleet/sums", part, "application/json")->status, 200);
  }
  EXPECT_TRUE(invoices(a, "0.00"));
  for (int time = 0; time < 2; ++time)
    EXPECT_EQ(web.Post("/v1/fleet/sums", good, "application/json")->status, 200);
  EXPECT_TRUE(invoices(a, "14.00"));
  a.write_config(absl::StrReplaceAll(slow_config("a", kCheaperFrom10), {{"'*', 'allot:fleet'", "'*'"}}));
  changes(a, {"reload"});
  EXPECT_EQ(web.Post("/v1/fleet/sums", good, "application/json")->status, 403);
}

}  // namespace
}  // namespace allot::harness::credit
