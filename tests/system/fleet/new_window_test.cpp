// A fleet's refund stays with the usage that it was for, when a budget is given another window.
#include "tests/system/fleet/true_ups_fixture.hpp"

namespace allot::harness::credit {
namespace {

constexpr const char* kDownThenUp =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
    "tiers = [{up_to = 10, unit_price = '1'}, {up_to = 20, unit_price = '0.2'}, {unit_price = '4'}]\n";

class FleetNewWindow : public FleetTrueUps {
 protected:
  void apply_window(const std::string& window, Daemon& a, Daemon& b, const std::string& sold) const {
    a.write_config(with_window(window, "a", sold));
    b.write_config(with_window(window, "b", sold));
    for (const Daemon* const daemon : {&a, &b}) changes(*daemon, {"reload"});
    changes(a, {"fleet", "apply"});
  }

  // On 10 June, 20.00 is charged and 8.00 refunded. On the 20th, 15.00 is charged and 4.00 refunded before
  // the changes, and 1.00 is spent after them.
  void expect_spent_after_changes(const std::string& from, const Words& later, std::uint64_t dollars) {
    be_patient();
    const std::string sold = both_cheaper_from_10();
    Daemon& a = start_at("2025-06-10 12:00:00", with_window(from, "a", sold));
    Daemon& b = start_at("2025-06-10 12:00:00", with_window(from, "b", sold));
    changes(b, {"consume", "spend/acme", "out=20"});
    ASSERT_TRUE(has_spent(a, 12));
    for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-20 12:00:00", *daemon);
    changes(b, {"consume", "spend/acme", "in=15"});
    ASSERT_TRUE(has_spent(a, from == "'day'" ? 11 : 23));
    for (const std::string& window : later) apply_window(window, a, b, sold);
    changes(b, {"consume", "spend/acme", "out=5"});
    ASSERT_TRUE(invoices(a, "24.00"));
    ASSERT_TRUE(has_spent(a, dollars));
    EXPECT_EQ(dollars_granted(b, 50 - dollars), 50 - dollars);
  }

  // In May a true-up adds 7.00. In June 15.00 is charged, and a true-up takes 4.00 off.
  void expect_fall_after_rise_in(const std::string& window) {
    be_patient();
    const std::string sold = std::string(kCheaperFrom10) + "[[meter]]\nname = 'in'\n" +
                             absl::StrReplaceAll(kDownThenUp, {{"'out'", "'in'"}});
    Daemon& a = start_at("2025-05-10 12:00:00", with_window("'year'", "a", sold));
    Daemon& b = start_at("2025-05-10 12:00:00", with_window("'year'", "b", sold));
    changes(b, {"consume", "spend/acme", "in=25"});
    ASSERT_TRUE(has_spent(a, 32));
    for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-20 12:00:00", *daemon);
    changes(b, {"consume", "spend/acme", "out=15"});
    ASSERT_TRUE(has_spent(a, 43));
    apply_window(window, a, b, sold);
    ASSERT_TRUE(has_spent(a, 11));
    EXPECT_EQ(dollars_granted(b, 39), 39);
  }
};

TEST_F(FleetNewWindow, ADayKeepsOnlyItsOwnPartOfAYearsRefund) {
  expect_spent_after_changes("'year'", {"'day'"}, 12);
}
TEST_F(FleetNewWindow, ADayKeepsOnlyItsOwnPartOfAMonthsRefund) {
  expect_spent_after_changes("'month'", {"'day'"}, 12);
}
TEST_F(FleetNewWindow, ADaysRefundIsNotGivenAgain) { expect_spent_after_changes("'day'", {"'month'"}, 12); }
TEST_F(FleetNewWindow, AYearsRefundStaysWithItsMonth) {
  expect_spent_after_changes("'year'", {"'month'"}, 24);
}
TEST_F(FleetNewWindow, AMonthsRefundStaysWithItsYear) {
  expect_spent_after_changes("'month'", {"'year'"}, 24);
}
TEST_F(FleetNewWindow, ARefundThatHasLeftDoesNotLeaveAgain) {
  expect_spent_after_changes("'year'", {"'week'", "'day'"}, 12);
}
TEST_F(FleetNewWindow, ARefundThatHasLeftDoesNotComeBack) {
  expect_spent_after_changes("'month'", {"'day'", "'week'"}, 12);
}

TEST_F(FleetNewWindow, ADayIsChargedARiseThatCancelledAnEarlierDaysRefund) {
  be_patient();
  const std::string sold = kDownThenUp;
  Daemon& a = start_at("2025-06-10 12:00:00", with_window("'month'", "a", sold));
  Daemon& b = start_at("2025-06-10 12:00:00", with_window("'month'", "b", sold));
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 12));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-20 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "out=2"});
  ASSERT_TRUE(has_spent(a, 20));
  apply_window("'day'", a, b, sold);
  ASSERT_TRUE(has_spent(a, 8));
  EXPECT_EQ(dollars_granted(b, 42), 42);
}

TEST_F(FleetNewWindow, ADayIsRefundedAFallThatCancelledAnEarlierRise) { expect_fall_after_rise_in("'day'"); }
TEST_F(FleetNewWindow, AMonthIsRefundedAFallThatCancelledAnEarlierRise) {
  expect_fall_after_rise_in("'month'");
}

TEST_F(FleetNewWindow, ADayIsNotRefundedTheCorrectionOfAnEarlierEvent) {
  be_patient();
  const std::string sold = both_cheaper_from_10();
  Daemon& a = start_at("2025-06-10 12:00:00", with_window("'year'", "a", sold));
  Daemon& b = start_at("2025-06-10 12:00:00", with_window("'year'", "b", sold));
  ASSERT_THAT(a.ask({"ingest", "-"}, event_on("06-05", 8)), Has(R"({"accepted": 1})"));
  changes(b, {"consume", "spend/acme", "in=20"});
  ASSERT_TRUE(has_spent(a, 20));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-20 12:00:00", *daemon);
  changes(a, {"consume", "spend/acme", "1.00"});
  correct(a, -5);
  changes(b, {"consume", "spend/acme", "30.00"});
  ASSERT_TRUE(invoices(a, "15.00"));
  apply_window("'day'", a, b, sold);
  ASSERT_TRUE(has_spent(a, 31));
  EXPECT_EQ(dollars_granted(b, 19), 19);
}

// The record is gone from the billing host, and the day ends when the month does.
TEST_F(FleetNewWindow, AnEvictedBudgetsRefundStaysOutOfTheMonthsLastDay) {
  be_patient();
  const std::string sold = both_cheaper_from_10() + "[templates]\nevict_after = '50ms'\n";
  Daemon& a = start_at("2025-06-10 12:00:00", with_window("'month'", "a", sold));
  Daemon& b = start_at("2025-06-10 12:00:00", with_window("'month'", "b", sold));
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 12));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-30 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "in=15"});
  ASSERT_TRUE(has_spent(a, 23));
  restart_at("2025-06-30 12:05:00", a);
  ASSERT_TRUE(eventually([&] { return a.ask({"status"})["evictions"] != 0; }, 100s));
  apply_window("'day'", a, b, sold);
  ASSERT_TRUE(has_spent(a, 11));
  EXPECT_EQ(dollars_granted(b, 39), 39);
}

TEST_F(FleetNewWindow, AMonthIsChargedARiseThatCancelledAnEarlierMonthsRefund) {
  be_patient();
  const std::string sold = kDownThenUp;
  Daemon& a = start_at("2025-05-10 12:00:00", with_window("'year'", "a", sold));
  Daemon& b = start_at("2025-05-10 12:00:00", with_window("'year'", "b", sold));
  changes(b, {"consume", "spend/acme", "out=20"});
  ASSERT_TRUE(has_spent(a, 12));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-10 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "out=26"});
  ASSERT_TRUE(has_spent(a, 48));
  apply_window("'month'", a, b, sold);
  ASSERT_TRUE(has_spent(a, 36));
  EXPECT_EQ(dollars_granted(b, 14), 14);
}

TEST_F(FleetNewWindow, AWeekThatANewTimeZoneStartsLaterKeepsOnlyTheRefundSinceThen) {
  be_patient();
  const std::string sold = both_cheaper_from_10();
  Daemon& a = start_at("2025-06-09 02:00:00", with_window("'week'", "a", sold));
  Daemon& b = start_at("2025-06-09 02:00:00", with_window("'week'", "b", sold));
  changes(b, {"consume", "spend/acme", "out=11"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"refunded": 800000}]})"));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-11 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "in=30"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"refunded": 16800000}]})"));
  changes(a, {"tenant", "set", "acme", "--time-zone", "America/New_York"});
  ASSERT_TRUE(has_spent(a, 14));
  EXPECT_EQ(dollars_granted(b, 36), 36);
}

}  // namespace
}  // namespace allot::harness::credit
