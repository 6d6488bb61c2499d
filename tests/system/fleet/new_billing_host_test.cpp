// A new billing host books only the true-ups that earlier ones have not.
#include "tests/system/fleet/true_ups_fixture.hpp"

namespace allot::harness::credit {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheaperFrom10To25 =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
    "tiers = [{up_to = 10, unit_price = '1'}, {up_to = 25, unit_price = '0.2'}, {unit_price = '1.2'}]\n";

class FleetNewBillingHost : public FleetTrueUps {
 protected:
  void SetUp() override { timings_ = "timeout = '1500ms'\nlease = '5s'\n"; }

  Daemon& host_with(const std::string& window, const std::string& name, const std::string& sold) {
    return start_at(now_, configs_[name] = with_window(window, name, sold));
  }

  void restart_billed_by(const std::string& host, Daemon& daemon, const std::string& name) {
    const int port = host == "a" ? port_ : port_of_b_;
    daemon.write_config(absl::StrReplaceAll(
        configs_.at(name), {{"billing]]\nhost = 'a'", fmt::format("billing]]\nhost = '{}'", host)},
                            {fmt::format(":{}'\ntoken", port_), fmt::format(":{}'\ntoken", port)},
                            {"port = 0", fmt::format("port = {}", name == "b" ? port_of_b_ : 0)}}));
    restart_at(now_, daemon);
  }

  void move_to(const std::string& host, Daemon& a, Daemon& b) {
    restart_billed_by(host, a, "a");
    restart_billed_by(host, b, "b");
  }

  void back_up(Daemon& daemon) {
    daemon.stop();
    fs::copy(daemon.data_dir(), backup_.path(), fs::copy_options::recursive);
    daemon.start();
  }

  void restore(Daemon& daemon, const std::vector<Daemon*>& others) {
    daemon.stop();
    fs::remove_all(daemon.data_dir());
    daemon.lose_segment();
    fs::copy(backup_.path(), daemon.data_dir(), fs::copy_options::recursive);
    now_ = "2025-06-10 12:05:00";
    for (Daemon* const other : others) send_again(*other);
    daemon.start();
  }

  // Makes it send its facts again, as the manual says to after a restore.
  void send_again(Daemon& daemon) {
    daemon.stop();
    fs::remove(daemon.data_dir() + "/fleet/sent-to-a.json");
    write_programs_at(programs_, "@" + now_);
    daemon.start();
  }

  static testing::AssertionResult keeps(const Daemon& daemon, std::uint64_t dollars) {
    Json status;
    const auto differs = [&] {
      return (status = daemon.ask({"fleet", "status"}))["quotas"][0]["spent"] != dollars * kDollar;
    };
    return eventually(differs, 3s) ? testing::AssertionFailure() << status : testing::AssertionSuccess();
  }

  // 8.00 is refunded. a books the rise that `units` bring while it is cut off, and says so only after b has.
  void book_a_rise_twice(int units, std::uint64_t dollars, std::uint64_t refund) {
    Daemon& a = host_with("'day'", "a", kCheaperFrom10To25);
    Daemon& b = host_with("'day'", "b", kCheaperFrom10To25);
    changes(b, {"consume", "spend/acme", "out=20"});
    ASSERT_TRUE(has_spent(a, 12));
    to_etcd_.cut();
    EXPECT_THAT(stored(pool_key_), HasSubstr(R"("2025-06":-8000000)")) << "a refund comes with its true-up";
    changes(b, {"consume", "spend/acme", fmt::format("out={}", units)});
    ASSERT_TRUE(invoices(a, fmt::format("{}.00", dollars)));
    a.stop();
    to_etcd_.mend();
    changes(b, {"fleet", "retire", "a"});
    now_ = "2025-06-10 12:05:00";
    restart_billed_by("b", b, "b");
    ASSERT_TRUE(lists(b, fmt::format(R"({{"quotas": [{{"refunded": {}}}]}})", refund * kDollar)));
    restart_billed_by("b", a, "a");
    ASSERT_TRUE(shows(a, R"({"connected": true})"));
    // b hears of it in the answer to its next report.
    changes(b, {"consume", "spend/acme", "5.00"});
    ASSERT_TRUE(has_spent(b, dollars + 5));
    EXPECT_TRUE(keeps(b, dollars + 5));
  }

  // On 10 June a refunds 8.00. On the 20th b takes over, and refunds 4.00 of 15.00. The window then becomes a
  // day.
  void expect_only_the_days_refund(const std::string& window) {
    const std::string sold = both_cheaper_from_10();
    Daemon& a = host_with(window, "a", sold);
    Daemon& b = host_with(window, "b", sold);
    changes(b, {"consume", "spend/acme", "out=20"});
    ASSERT_TRUE(has_spent(a, 12));
    now_ = "2025-06-20 12:00:00";
    move_to("b", a, b);
    changes(b, {"consume", "spend/acme", "in=15"});
    ASSERT_TRUE(has_spent(b, 23));
    configs_ = {{"a", with_window("'day'", "a", sold)}, {"b", with_window("'day'", "b", sold)}};
    now_ = "2025-06-20 12:05:00";
    move_to("b", a, b);
    ASSERT_TRUE(shows(b, R"({"connected": true})"));
    changes(b, {"fleet", "apply"});
    ASSERT_TRUE(has_spent(b, 11));
    EXPECT_TRUE(keeps(b, 11));
  }

  std::string now_ = "2025-06-10 12:00:00";
  const TempDir backup_;
  const int port_of_b_ = free_port();
  std::map<std::string, std::string> configs_;
};

TEST_F(FleetNewBillingHost, ANewWindowDropsTheOldHostsRefundOfTheYear) {
  expect_only_the_days_refund("'year'");
}
TEST_F(FleetNewBillingHost, ANewWindowDropsTheOldHostsRefundOfTheMonth) {
  expect_only_the_days_refund("'month'");
}

TEST_F(FleetNewBillingHost, ItWaitsForEveryHostAndThenChargesAndRefundsTheRest) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  Daemon& c = host_with("'month'", "c", kDearerFrom10);
  changes(c, {"consume", "spend/acme", "out=15"});
  ASSERT_TRUE(has_spent(a, 20));
  ASSERT_THAT(b.ask({"ingest", "-"}, event_on("06-05", 2)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(a, 24));
  now_ = "2025-06-10 12:05:00";
  restart_billed_by("b", b, "b");
  restart_billed_by("b", a, "a");
  ASSERT_TRUE(eventually([&] { return b.log().find("the host c has other") != std::string::npos; }));
  EXPECT_TRUE(keeps(b, 24));
  restart_billed_by("b", c, "c");
  ASSERT_TRUE(invoices(b, "24.00"));
  changes(c, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_spent(b, 26));
  EXPECT_TRUE(keeps(b, 26));
  correct(b, -2);
  ASSERT_TRUE(has_spent(b, 22));
  EXPECT_EQ(dollars_granted(c, 28), 28);
}

TEST_F(FleetNewBillingHost, CreditAllowsForTheTrueUpsOfPastPeriods) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  sign_up(a, "acme", "40");
  ASSERT_THAT(a.ask({"ingest", "-"}, event_on("06-05", 20)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(a, 30));
  now_ = "2025-07-02 12:00:00";
  move_to("b", a, b);
  ASSERT_TRUE(invoices(b, "0.00"));
  changes(b, {"credit", "add", "acme", "1", "--key", "second"});
  ASSERT_TRUE(has_credit(b, "acme", "11.00"));
  EXPECT_EQ(dollars_granted(a, 11), 11);
}

TEST_F(FleetNewBillingHost, ADailyBudgetKeepsItsRefundAndIsNotChargedForEarlierDays) {
  Daemon& a = host_with("'day'", "a", kPackagesOf10);
  Daemon& b = host_with("'day'", "b", kPackagesOf10);
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_spent(a, 10));
  now_ = "2025-06-11 12:00:00";
  for (Daemon* const daemon : {&a, &b}) restart_at(now_, *daemon);
  changes(b, {"consume", "spend/acme", "out=4"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"spent": 0, "refunded": 4000000}]})"));
  now_ = "2025-06-11 13:00:00";
  move_to("b", a, b);
  changes(a, {"consume", "spend/acme", "out=6"});
  ASSERT_TRUE(has_spent(b, 10));
  EXPECT_EQ(dollars_granted(a, 40), 40);
}

TEST_F(FleetNewBillingHost, SoDoesOneThatHasLostItsFolder) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  changes(b, {"consume", "spend/acme", "out=15"});
  ASSERT_TRUE(has_spent(a, 20));
  a.stop();
  fs::remove_all(a.data_dir());
  a.lose_segment();
  changes(b, {"fleet", "retire", "a"});
  now_ = "2025-06-10 12:05:00";
  send_again(b);
  a.start();
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(invoices(a, "22.00"));
  ASSERT_TRUE(has_spent(a, 22));
  EXPECT_TRUE(keeps(a, 22));
}

TEST_F(FleetNewBillingHost, SoDoesOneThatIsRestoredFromABackup) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  Daemon& c = host_with("'month'", "c", kDearerFrom10);
  changes(b, {"consume", "spend/acme", "out=15"});
  ASSERT_TRUE(has_spent(a, 20));
  back_up(a);
  // Another host, which has not been told of the tier.
  changes(c, {"consume", "spend/acme", "out=5"});
  ASSERT_TRUE(has_spent(a, 30));
  restore(a, {&b, &c});
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(invoices(a, "32.00"));
  ASSERT_TRUE(has_spent(a, 32));
  EXPECT_TRUE(keeps(a, 32));
}

TEST_F(FleetNewBillingHost, ABackupsTrueUpsMayHaveFallenSince) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  sign_up(a, "acme", "40");
  ASSERT_THAT(b.ask({"ingest", "-"}, event_on("06-05", 20)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(a, 30));
  back_up(a);
  correct(b, -8);
  ASSERT_TRUE(has_spent(a, 14));
  restore(a, {&b});
  ASSERT_TRUE(has_credit(a, "acme", "26.00"));
  ASSERT_TRUE(has_spent(a, 14));
  EXPECT_TRUE(keeps(a, 14));
  EXPECT_EQ(dollars_granted(a, 26), 26);
}

TEST_F(FleetNewBillingHost, ItPublishesNoBalanceFromPartOfTheUsage) {
  Daemon& a = host_with("'month'", "a", kPlain);
  Daemon& b = host_with("'month'", "b", kPlain);
  Daemon& c = host_with("'month'", "c", kPlain);
  sign_up(a, "acme", "40");
  // Its window is over, so only the balance allows for it.
  ASSERT_THAT(c.ask({"ingest", "-"}, event_on("05-31", 2500)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_credit(b, "acme", "15.00"));
  move_to("b", a, b);
  ASSERT_TRUE(eventually([&] { return b.log().find("the host c has other") != std::string::npos; }));
  changes(b, {"credit", "add", "acme", "1", "--key", "second"});
  EXPECT_EQ(dollars_granted(a, 16), 16);
  restart_billed_by("b", c, "c");
  EXPECT_EQ(dollars_granted(c, 0), 0);
}

TEST_F(FleetNewBillingHost, ItGivesBackTrueUpsWhenNoneIsDueAnyMore) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  Daemon& c = host_with("'month'", "c", kDearerFrom10);
  ASSERT_THAT(c.ask({"ingest", "-"}, event_on("06-05", 20)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(a, 30));
  move_to("b", a, b);
  restart_billed_by("b", c, "c");
  b.stop();
  correct(c, -20);
  b.start();
  EXPECT_TRUE(has_spent(b, 0));
}

TEST_F(FleetNewBillingHost, ARefundOutlastsAMoveThereAndBack) {
  Daemon& a = host_with("'day'", "a", kCheaperFrom10);
  Daemon& b = host_with("'day'", "b", kCheaperFrom10);
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 12));
  for (const std::string host : {"b", "a"}) {
    move_to(host, a, b);
    ASSERT_TRUE(invoices(host == "a" ? a : b, "12.00"));
    EXPECT_TRUE(keeps(a, 12));
  }
}

TEST_F(FleetNewBillingHost, ARefundThatWasBookedWhileCutOffOutlastsAMove) {
  Daemon& a = host_with("'day'", "a", kCheaperFrom10);
  Daemon& b = host_with("'day'", "b", kCheaperFrom10);
  changes(b, {"consume", "spend/acme", "out=5"});
  changes(a, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_spent(b, 6));
  ASSERT_TRUE(invoices(a, "6.00"));
  EXPECT_TRUE(keeps(b, 6));
  to_etcd_.cut();
  changes(b, {"consume", "spend/acme", "out=14"});
  ASSERT_TRUE(invoices(a, "12.00"));
  ASSERT_TRUE(has_spent(b, 20));
  EXPECT_TRUE(keeps(b, 20));
  a.stop();
  to_etcd_.mend();
  move_to("b", a, b);
  ASSERT_TRUE(has_spent(b, 12));
  EXPECT_TRUE(keeps(b, 12));
}

TEST_F(FleetNewBillingHost, AnInheritedRefundCountsOnceThroughChangesOfTheWindow) {
  Daemon& a = host_with("'day'", "a", kCheaperFrom10);
  Daemon& b = host_with("'day'", "b", kCheaperFrom10);
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 12));
  move_to("b", a, b);
  ASSERT_TRUE(invoices(b, "12.00"));
  std::uint64_t dollars = 12;
  for (const auto& [from, to] : {std::pair("'day'", "'year'"), {"'year'", "'day'"}}) {
    for (const char* const name : {"a", "b"})
      configs_[name] = absl::StrReplaceAll(configs_[name], {{from, to}});
    move_to("b", a, b);
    changes(b, {"fleet", "apply"});
    changes(b, {"consume", "spend/acme", "out=5"});
    ASSERT_TRUE(has_spent(b, ++dollars));
    EXPECT_TRUE(keeps(b, dollars));
  }
}

TEST_F(FleetNewBillingHost, ARiseThatTwoHostsHaveBookedComesOffTheRefundOnce) {
  book_a_rise_twice(10, 19, 3);
}

TEST_F(FleetNewBillingHost, ARefundThatTwoHostsHaveCancelledStaysSo) { book_a_rise_twice(15, 25, 0); }

TEST_F(FleetNewBillingHost, OneThatTenantsMoveBackToWaitsForEveryHostAgain) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  Daemon& c = host_with("'month'", "c", kDearerFrom10);
  sign_up(a, "acme", "40");
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_credit(a, "acme", "39.00"));
  restart_billed_by("b", c, "c");
  move_to("b", a, b);
  ASSERT_THAT(b.ask({"ingest", "-"}, event_on("06-05", 23)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(b, 38));
  a.stop();
  restart_billed_by("a", c, "c");
  restart_billed_by("a", b, "b");
  ASSERT_TRUE(shows(b, R"({"connected": true})"));
  stop_for_good(b);
  restart_billed_by("a", a, "a");
  EXPECT_TRUE(keeps(c, 38));
  EXPECT_EQ(dollars_granted(c, 2), 2);
}

TEST_F(FleetNewBillingHost, ARetiredHostThatComesBackDoesNotBringItsOldRefund) {
  Daemon& a = host_with("'day'", "a", kCheaperFrom10);
  Daemon& b = host_with("'day'", "b", kCheaperFrom10);
  Daemon& c = host_with("'day'", "c", kCheaperFrom10);
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 12));
  a.stop();
  changes(b, {"fleet", "retire", "a"});
  restart_billed_by("b", b, "b");
  restart_billed_by("b", c, "c");
  changes(c, {"consume", "spend/acme", "out=10"});
  ASSERT_TRUE(has_spent(b, 14));
  b.stop();
  a.start();
  restart_billed_by("b", a, "a");
  EXPECT_TRUE(keeps(c, 14));
  b.start();
}

TEST_F(FleetNewBillingHost, ANewAnchorDayRegroupsWhatEarlierHostsBooked) {
  Daemon& a = host_with("'year'", "a", kDearerFrom10);
  Daemon& b = host_with("'year'", "b", kDearerFrom10);
  changes(b, {"consume", "spend/acme", "out=15"});
  ASSERT_TRUE(has_spent(a, 20));
  move_to("b", a, b);
  ASSERT_TRUE(invoices(b, "20.00"));
  changes(b, {"tenant", "set", "acme", "--anchor-day", "15"});
  ASSERT_TRUE(invoices(b, "0.00"));
  EXPECT_TRUE(keeps(b, 20));
}

TEST_F(FleetNewBillingHost, ARestartDoesNotWaitForAHostThatHasOnceCaughtUp) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_spent(a, 1));
  a.stop();
  changes(b, {"consume", "spend/acme", "out=1"});
  now_ = "2025-06-10 12:05:00";
  restart_at(now_, b);
  ASSERT_TRUE(shows(b, R"({"connected": true, "facts_unsent": 1})"));
  stop_for_good(b);
  a.start();
  changes(a, {"consume", "spend/other", "out=15"});
  EXPECT_TRUE(comes_to([&] { return a.ask({"query", "spend/other"}); }, R"({"committed": 20000000})"));
}

}  // namespace
}  // namespace allot::harness::credit
