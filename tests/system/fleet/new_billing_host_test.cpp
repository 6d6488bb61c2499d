// A new billing host books only the true-ups that earlier ones have not.
#include "tests/system/fleet/true_ups_fixture.hpp"

namespace allot::harness::credit {
namespace {

namespace fs = std::filesystem;

class FleetNewBillingHost : public FleetTrueUps {
 protected:
  void SetUp() override { timings_ = "timeout = '1500ms'\nlease = '5s'\n"; }

  Daemon& host_with(const std::string& window, const std::string& name, const std::string& sold) {
    return start_at(now_, configs_[name] = with_window(window, name, sold));
  }

  void restart_billed_by_b(Daemon& daemon, const std::string& name) {
    daemon.write_config(absl::StrReplaceAll(
        configs_.at(name), {{"billing]]\nhost = 'a'", "billing]]\nhost = 'b'"},
                            {fmt::format(":{}'\ntoken", port_), fmt::format(":{}'\ntoken", port_of_b_)},
                            {"port = 0", fmt::format("port = {}", name == "b" ? port_of_b_ : 0)}}));
    restart_at(now_, daemon);
  }

  // Makes it send its facts again, as the manual says to after a restore.
  void send_again(Daemon& daemon) {
    daemon.stop();
    fs::remove(daemon.data_dir() + "/fleet/sent-to-a.json");
    write_programs_at(programs_, "@" + now_);
    daemon.start();
  }

  static bool keeps(const Daemon& daemon, std::uint64_t dollars) {
    const auto differs = [&] {
      return daemon.ask({"fleet", "status"})["quotas"][0]["spent"] != dollars * kDollar;
    };
    return !eventually(differs, 3s);
  }

  std::string now_ = "2025-06-10 12:00:00";
  const int port_of_b_ = free_port();
  std::map<std::string, std::string> configs_;
};

TEST_F(FleetNewBillingHost, ItWaitsForEveryHostAndThenChargesAndRefundsTheRest) {
  Daemon& a = host_with("'month'", "a", kDearerFrom10);
  Daemon& b = host_with("'month'", "b", kDearerFrom10);
  Daemon& c = host_with("'month'", "c", kDearerFrom10);
  changes(c, {"consume", "spend/acme", "out=15"});
  ASSERT_TRUE(has_spent(a, 20));
  ASSERT_THAT(b.ask({"ingest", "-"}, event_on("06-05", 2)), Has(R"({"accepted": 1})"));
  ASSERT_TRUE(has_spent(a, 24));
  now_ = "2025-06-10 12:05:00";
  restart_billed_by_b(b, "b");
  restart_billed_by_b(a, "a");
  ASSERT_TRUE(invoices(b, "2.00"));
  EXPECT_TRUE(keeps(b, 24));
  restart_billed_by_b(c, "c");
  ASSERT_TRUE(invoices(b, "24.00"));
  changes(c, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(has_spent(b, 26));
  EXPECT_TRUE(keeps(b, 26));
  const std::string refund = absl::StrReplaceAll(
      event_on("06-05", -2), {{R"("id":"1")", R"("id":"2")"}, {"-2}", R"(-2,"corrects":"1"})"}});
  ASSERT_THAT(b.ask({"ingest", "-"}, refund), Has(R"({"accepted": 1})"));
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
  restart_billed_by_b(a, "a");
  restart_billed_by_b(b, "b");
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
  restart_billed_by_b(a, "a");
  restart_billed_by_b(b, "b");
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
  a.stop();
  const TempDir backup;
  fs::copy(a.data_dir(), backup.path(), fs::copy_options::recursive);
  a.start();
  // Another host, which has not been told of the tier.
  changes(c, {"consume", "spend/acme", "out=5"});
  ASSERT_TRUE(has_spent(a, 30));
  a.stop();
  fs::remove_all(a.data_dir());
  a.lose_segment();
  fs::copy(backup.path(), a.data_dir(), fs::copy_options::recursive);
  now_ = "2025-06-10 12:05:00";
  for (Daemon* const daemon : {&b, &c}) send_again(*daemon);
  a.start();
  changes(b, {"consume", "spend/acme", "out=1"});
  ASSERT_TRUE(invoices(a, "32.00"));
  ASSERT_TRUE(has_spent(a, 32));
  EXPECT_TRUE(keeps(a, 32));
}

}  // namespace
}  // namespace allot::harness::credit
