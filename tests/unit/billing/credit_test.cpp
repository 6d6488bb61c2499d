// Credits and discounts, when facts come after their period has closed.
#include "tests/unit/billing/fixture.hpp"

namespace allot::billing {
namespace {

const std::string kWelcome = kAtOne + "[[credit]]\ntenant = 'acme'\nname = 'welcome'\namount = 100\n";

class Credits : public BillingIn2025 {
 protected:
  std::string left(std::string_view period) { return invoice(period)["credits"].at(0)["left"]; }
};

TEST_F(Credits, ARefundGivesTheCreditBackAndNoCash) {
  start(kWelcome);
  send({used_on("04-10", "100")});
  ASSERT_EQ(close("2025-04"), "ok");
  send({correction("refund", "04-10", "-100")});
  ASSERT_EQ(close("2025-05"), "ok");
  EXPECT_THAT(amounts("2025-05"), ElementsAre("-100.00", "100.00"));
  EXPECT_THAT(words("2025-05", 2), HasSubstr("goes back to the credit"));
  EXPECT_EQ(left("2025-05"), "100.00");
  send({used_on("06-10", "130")});
  EXPECT_EQ(total("2025-06"), "30.00");
}

TEST_F(Credits, WhatWasPaidInCashIsRefundedInCash) {
  start(kWelcome);
  send({used_on("04-10", "130")});
  ASSERT_EQ(close("2025-04"), "ok");
  send({correction("refund", "04-10", "-50")});
  EXPECT_THAT((Texts{total("2025-05"), left("2025-05")}), ElementsAre("-30.00", "20.00"));
}

TEST_F(Credits, LateUsageIsPaidByACreditThatHasSinceEnded) {
  start(kWelcome + "through = '2025-04'");
  send({used_on("04-10", "20")});
  ASSERT_EQ(close("2025-04"), "ok");
  send({used_on("04-11", "30")});
  EXPECT_THAT(amounts("2025-05"), ElementsAre("30.00", "-30.00"));
}

TEST_F(Credits, LateUsageGetsNeitherTheCreditNorTheDiscountOfALaterPeriod) {
  const std::string contract = "[[contract]]\ntenant = 'acme'\ndiscount_percent = ";
  start(kAtOne + contract + "10");
  send({used_on("04-10", "20")});
  ASSERT_EQ(close("2025-04"), "ok");
  start(kWelcome + contract + "50");
  send({used_on("04-11", "30")});
  EXPECT_THAT(amounts("2025-05"), ElementsAre("30.00", "-3.00"));
  EXPECT_EQ(left("2025-05"), "100.00");
}

TEST_F(Credits, OpenInvoicesDoNotBothSpendTheSameCredit) {
  start(kWelcome);
  send({used_on("04-10", "80"), used_on("05-10", "80")});
  EXPECT_THAT((Texts{total("2025-04"), total("2025-05")}), ElementsAre("0.00", "60.00"));
}

}  // namespace
}  // namespace allot::billing
