// Prices that change within a period, or after its usage has come.
#include "billing/invoice/audit.hpp"
#include "billing/invoice/export.hpp"
#include "tests/unit/billing/fixture.hpp"

namespace allot::billing {
namespace {

using Rating = BillingIn2025;

std::string changing(std::string_view before, std::string_view after, const std::string& meter = "") {
  return kTokens + meter + price("a", before) + price("b", after, "2025-04-16");
}

std::string tiered(const char* model, int first, int rest, int fee = 0) {
  return fmt::format(
      "model = '{}'\ntiers = [{{up_to = 10, unit_price = {}}}, {{unit_price = {}, flat_fee = {}}}]", model,
      first, rest, fee);
}

TEST_F(Rating, FreeUnitsAreGivenOnceAPeriod) {
  start(changing("unit_price = 1\nfree_units = 100", "unit_price = 2\nfree_units = 100"));
  send({used_on("04-20", "90"), used_on("04-10", "80")});
  EXPECT_THAT(amounts(), ElementsAre("0.00", "140.00"));
  EXPECT_EQ(words("2025-04", 2),
            "Price b, in force from 2025-04-16. Earlier usage in the period came to 80, so this line counts "
            "on from "
            "80 to 170. The period's first 100 are free, which covers 20 of this line. 70 x 2 = 140 ");
  EXPECT_THAT(invoice_html(account().invoice(month("2025-04")), ""), HasSubstr("counts on from 80 to 170"));
}

TEST_F(Rating, TiersPackagesAndFeesRunOnThroughAPriceChange) {
  start(kAtOne);
  send({used_on("04-10", "8"), used_on("04-20", "7")});
  const auto billed = [&](const std::string& before, const std::string& after) {
    start(changing(before, after));
    return amounts();
  };
  EXPECT_THAT(billed(tiered("graduated", 4, 1), tiered("graduated", 6, 2)), ElementsAre("32.00", "22.00"));
  EXPECT_THAT(billed(tiered("graduated", 4, 1, 100), tiered("graduated", 6, 2, 200)),
              ElementsAre("32.00", "222.00"));
  EXPECT_THAT(billed(tiered("volume", 4, 1), tiered("volume", 6, 2)), ElementsAre("8.00", "14.00"));
  EXPECT_THAT(words("2025-04", 1), HasSubstr("total of 15 chooses the tier"));
  EXPECT_THAT(billed(tiered("volume", 4, 1, 100), tiered("volume", 6, 2, 200)),
              ElementsAre("108.00", "14.00"));
  const std::string packages = "model = 'package'\npackage_size = 20\npackage_price = ";
  EXPECT_THAT(billed(packages + "5", packages + "9"), ElementsAre("5.00", "0.00"));
}

TEST_F(Rating, APeakIsOneQuantityThatVersionsShareByTime) {
  start(changing("unit_price = 10", "unit_price = 20", "aggregation = 'max'\n"));
  send({used_on("04-10", "5"), used_on("04-20", "3")});
  EXPECT_THAT(amounts(), ElementsAre("25.00", "50.00"));
  EXPECT_THAT(words("2025-04", 2),
              AllOf(HasSubstr("peak of the whole period is 5"), HasSubstr("15 of 30 days")));
  ASSERT_EQ(close("2025-04"), "ok");
  send({used_on("04-21", "6")});
  EXPECT_THAT(amounts("2025-05"), ElementsAre("5.00", "10.00"));
}

TEST_F(Rating, AUserOnBothSidesOfAPriceChangeCountsOnce) {
  start(changing("unit_price = 10", "unit_price = 20", "aggregation = 'unique_count'\nunique_by = 'user'\n"));
  send({used_on("04-10", "1", R"(,"user":"al")"), used_on("04-20", "1", R"(,"user":"al")")});
  EXPECT_EQ(total("2025-04"), "15.00");
}

TEST_F(Rating, UnpricedUsageIsMarkedAndBlocksClosingUntilItHasAPrice) {
  start(kTokens + price("b", "unit_price = 2", "2025-04-16"));
  EXPECT_THAT(send({used_on("04-10", "8"), used_on("04-20", "7")}), ElementsAre("accepted", "accepted"));
  EXPECT_THAT(column(invoice("2025-04")["lines"], "unpriced"), ElementsAre("true", "false"));
  EXPECT_THAT(close("2025-04"), testing::ContainsRegex("^not_ready: .*tokens.* unpriced.*before 2025-04-16"));
  start(changing("unit_price = 1", "unit_price = 2"));
  ASSERT_EQ(close("2025-04"), "ok");
  EXPECT_THAT(amounts(), ElementsAre("8.00", "14.00"));
  TenantAccount ledger_state = account();
  EXPECT_TRUE(explain_line(ledger_state, month("2025-04"), 1, {})["facts"][0]["price_version"].is_null());
}

TEST_F(Rating, WhatWasClosedAsFreeStaysFreeWhenTheMeterGetsAPrice) {
  start(kTokens + "free = true");
  send({used_on("04-10", "8")});
  ASSERT_EQ(close("2025-04"), "ok");
  start(kAtOne);
  send({used_on("04-11", "1"), used_on("05-01", "3")});
  EXPECT_THAT(amounts("2025-05"), ElementsAre("3.00", "0.00"));
}

TEST_F(Rating, AVersionBackdatedIntoAnHourPartsItsFactsAndTheirCorrections) {
  start(kAtOne);
  send({usage_event("early", "10", "2025-04-16T10:29:59Z"), usage_event("late", "20", "2025-04-16T10:30:00Z"),
        correction("less", "late", "-5"), correction("more", "early", "1")});
  start(kAtOne + price("b", "unit_price = 100", "2025-04-16T10:30:00Z"));
  ASSERT_EQ(close("2025-04"), "ok");
  EXPECT_THAT(amounts(), ElementsAre("11.00", "1500.00"));
  EXPECT_THAT(explained_ids("2025-04", 1), ElementsAre("early", "more"));
  EXPECT_THAT(explained_ids("2025-04", 2), ElementsAre("late", "less"));
}

TEST_F(Rating, AVersionThatLeftTheConfigStillPricesWhatNoOtherCovers) {
  start(changing("unit_price = 1", "unit_price = 2"));
  send({used_on("04-10", "8"), used_on("04-20", "7")});
  start(kTokens + price("b", "unit_price = 2", "2025-04-16"));
  EXPECT_THAT(amounts(), ElementsAre("8.00", "14.00"));
}

TEST_F(Rating, VersionsThatLeftTheConfigKeepTheirDatesAndTheirShares) {
  const std::string peak = kTokens + "aggregation = 'max'\n";
  const std::string later = price("b", "unit_price = 20", "2025-04-16");
  start(peak + price("z", "unit_price = 10", "2025-01-01") + later);
  send({used_on("04-28", "3")});
  for (const std::string& prices : {later, price("c", "unit_price = 99", "2025-05-01")}) {
    start(peak + prices);
    EXPECT_THAT(amounts(), ElementsAre("15.00", "30.00"));
  }
}

TEST_F(Rating, ABackdatedVersionStandsWhenItLeavesTheConfigWithTheOneBeforeIt) {
  const std::string first = kTokens + price("z", "unit_price = 1", "2025-01-01");
  start(first);
  send({used_on("04-20", "10")});
  start(first + price("b", "unit_price = 2", "2025-04-16"));
  start(kTokens + price("c", "unit_price = 99", "2025-05-01"));
  EXPECT_THAT(amounts(), ElementsAre("20.00"));
}

TEST_F(Rating, AFreeMeterIsNotFreeWhereAnOldVersionHeld) {
  const std::string later = kTokens + "free = true\n" + price("b", "unit_price = 2", "2025-04-16");
  start(later + price("a", "unit_price = 3", "2025-01-01"));
  send({used_on("04-03", "10")});
  start(later);
  EXPECT_THAT(amounts(), ElementsAre("30.00"));
}

TEST_F(Rating, ALateFactTakesTheListThatItsPeriodClosedWithAndMovesLaterLinesInTheTiers) {
  const std::string config = changing(tiered("graduated", 4, 1), tiered("graduated", 6, 2));
  start_on_real_disk(config);
  send({used_on("04-20", "7")});
  ASSERT_EQ(close("2025-04"), "ok");
  start(config + price("backdated", "unit_price = 1000", "2025-04-02"));
  send({used_on("04-10", "8")});
  ASSERT_EQ(close("2025-05"), "ok");
  EXPECT_THAT(amounts("2025-05"), ElementsAre("32.00", "-20.00"));
  EXPECT_THAT(words("2025-05", 2), HasSubstr("Late usage in another part of 2025-04"));
  EXPECT_EQ(verify_facts(facts_path, keys).invoices, 2);
}

TEST_F(Rating, LateUsageThatHadNoPriceAtTheCloseKeepsTheFirstThatItIsBilledAt) {
  start(kTokens);
  ASSERT_EQ(close("2025-04"), "ok");
  send({used_on("04-10", "8")});
  EXPECT_THAT(close("2025-05"), HasSubstr("unpriced usage in 2025-04"));
  start(kAtOne);
  ASSERT_EQ(close("2025-05"), "ok");
  start(kTokens + price("a", "unit_price = 100"));
  send({used_on("04-11", "1")});
  EXPECT_THAT((Texts{total("2025-05"), total("2025-06")}), ElementsAre("8.00", "1.00"));
}

TEST_F(Rating, TheUsageOfAClosedPeriodIsWhatWasClosedWithTheLatePartBesideIt) {
  start(changing("unit_price = 1", "unit_price = 2", "aggregation = 'max'\n"));
  send({used_on("04-10", "8")});
  ASSERT_EQ(close("2025-04"), "ok");
  send({used_on("04-11", "5"), correction("r", "04-10", "-6")});
  TenantAccount ledger_state = account();
  const json row = usage_report(ledger_state, {month("2025-04")}).at(0);
  EXPECT_EQ((json{row["quantity"], row["facts"], row["late_quantity"], row["late_facts"]}),
            (json{"8", 1, "-3", 2}));
}

}  // namespace
}  // namespace allot::billing
