// A fleet's refund stays with the usage that it was for, when a budget is given another window.
#include "tests/system/fleet/true_ups_fixture.hpp"

namespace allot::harness::credit {
namespace {

class FleetNewWindow : public FleetTrueUps {
 protected:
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
    a.write_config(with_window(to, "a", sold));
    b.write_config(with_window(to, "b", sold));
    for (const Daemon* const daemon : {&a, &b}) changes(*daemon, {"reload"});
    changes(a, {"fleet", "apply"});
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

}  // namespace
}  // namespace allot::harness::credit
