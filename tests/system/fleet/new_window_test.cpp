// A fleet's refund stays with the usage that it was for, when a budget is given another window.
#include "tests/system/fleet/true_ups_fixture.hpp"

namespace allot::harness::credit {
namespace {

class FleetNewWindow : public FleetTrueUps {
 protected:
  void apply_window(const std::string& window, Daemon& a, Daemon& b, const std::string& sold) const {
    a.write_config(with_window(window, "a", sold));
    b.write_config(with_window(window, "b", sold));
    for (const Daemon* const daemon : {&a, &b}) changes(*daemon, {"reload"});
    changes(a, {"fleet", "apply"});
  }

  // On 10 June, 20.00 is charged and 8.00 refunded. On the 20th, 10.00 is spent before the change and 1.00
  // after.
  void expect_spent_after_change(const std::string& from, const std::string& to, std::uint64_t dollars) {
    be_patient();
    const std::string sold =
        std::string(kCheaperFrom10) +
        "[[meter]]\nname = 'in'\n[[price]]\nmeter = 'in'\nversion = 'v'\nunit_price = '1'\n";
    Daemon& a = start_at("2025-06-10 12:00:00", with_window(from, "a", sold));
    Daemon& b = start_at("2025-06-10 12:00:00", with_window(from, "b", sold));
    changes(b, {"consume", "spend/acme", "out=20"});
    ASSERT_TRUE(has_spent(a, 12));
    for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-20 12:00:00", *daemon);
    changes(b, {"consume", "spend/acme", "in=9,out=5"});
    ASSERT_TRUE(invoices(a, "22.00"));
    apply_window(to, a, b, sold);
    changes(b, {"consume", "spend/acme", "out=5"});
    ASSERT_TRUE(invoices(a, "23.00"));
    ASSERT_TRUE(has_spent(a, dollars));
    EXPECT_EQ(dollars_granted(b, 50 - dollars), 50 - dollars);
  }
};

TEST_F(FleetNewWindow, AYearsRefundStaysOutOfALaterDay) { expect_spent_after_change("'year'", "'day'", 11); }
TEST_F(FleetNewWindow, AMonthsRefundStaysOutOfALaterDay) {
  expect_spent_after_change("'month'", "'day'", 11);
}
TEST_F(FleetNewWindow, ADaysRefundIsNotGivenAgain) { expect_spent_after_change("'day'", "'month'", 11); }
TEST_F(FleetNewWindow, AYearsRefundStaysWithItsMonth) { expect_spent_after_change("'year'", "'month'", 23); }
TEST_F(FleetNewWindow, AMonthsRefundStaysWithItsYear) { expect_spent_after_change("'month'", "'year'", 23); }

TEST_F(FleetNewWindow, AMonthIsChargedARiseThatCancelledAnEarlierMonthsRefund) {
  be_patient();
  const std::string sold =
      "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
      "tiers = [{up_to = 10, unit_price = '1'}, {up_to = 20, unit_price = '0.2'}, {unit_price = '4'}]\n";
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

TEST_F(FleetNewWindow, AWeekKeepsItsRefundThoughANewTimeZoneMovesItsStartPastThat) {
  be_patient();
  const std::string sold = std::string(kCheaperFrom10) + "[[meter]]\nname = 'in'\n" +
                           absl::StrReplaceAll(kCheaperFrom10, {{"'out'", "'in'"}});
  Daemon& a = start_at("2025-06-09 02:00:00", with_window("'week'", "a", sold));
  Daemon& b = start_at("2025-06-09 02:00:00", with_window("'week'", "b", sold));
  changes(b, {"consume", "spend/acme", "out=11"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"refunded": 800000}]})"));
  for (Daemon* const daemon : {&a, &b}) restart_at("2025-06-11 12:00:00", *daemon);
  changes(b, {"consume", "spend/acme", "in=30"});
  ASSERT_TRUE(lists(a, R"({"quotas": [{"refunded": 16800000}]})"));
  changes(a, {"tenant", "set", "acme", "--time-zone", "America/New_York"});
  EXPECT_EQ(dollars_granted(b, 36), 36);
}

}  // namespace
}  // namespace allot::harness::credit
