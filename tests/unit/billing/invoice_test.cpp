#include "billing/invoice/export.hpp"
#include "tests/unit/billing/fixture.hpp"

#include <random>

namespace allot::billing {
namespace {

TEST_F(Billing, APeriodIsAMonthOnTheTenantsClock) {
  start(kAtOne + "[[contract]]\ntenant = 'acme'\ntime_zone = 'America/New_York'");
  send({usage_event("a", "1", "2023-04-01T04:00:00Z"), usage_event("b", "2", "2023-04-01T03:59:59.999Z"),
        usage_event("c", "4", "2023-11-05T05:30:00Z"), usage_event("d", "8", "2023-11-05T06:30:00Z")});
  EXPECT_THAT((Texts{total("2023-04"), total("2023-03")}), ElementsAre("1.00", "2.00"));
  TenantAccount ledger_state = account();
  EXPECT_THAT(column(usage_report(ledger_state, {month("2023-11"), "hour"}), "start"),
              ElementsAre("2023-11-05T01:00:00-04:00", "2023-11-05T01:00:00-05:00"));
  EXPECT_THAT(column(usage_report(ledger_state, {month("2023-11"), "day"}), "quantity"), ElementsAre("12"));
}

TEST_F(Billing, UsageGroupsByDeclaredAndNestedDimensions) {
  start(kTokens + "dimensions = ['model']");
  send({usage_event("a", "1", "2024-01-01T00:00:00Z", R"(,"model":"s","dimensions":{"region":"eu"})"),
        usage_event("b", "2", "2024-01-02T00:00:00Z", R"(,"dimensions":{"model":"s","region":"us"})"),
        usage_event("c", "4"), correction("r", "b", "8")});
  TenantAccount ledger_state = account();
  const json rows = usage_report(ledger_state, {.period = month("2024-01"), .group_by = {"model"}});
  EXPECT_THAT(column(rows, "dimensions"), ElementsAre(R"({"model":"s"})", R"({"model":null})"));
  EXPECT_THAT(column(rows, "quantity"), ElementsAre("11", "4"));
}

TEST_F(Billing, EachAggregationFollowsItsCorrections) {
  for (const auto& [meter, refund, before, after] : std::vector<std::array<std::string, 4>>{
           {"aggregation = 'sum'", "-6", "16", "10"},
           {"aggregation = 'count'", "-1", "3", "2"},
           {"aggregation = 'max'", "-6", "9", "5"},
           {"aggregation = 'unique_count'\nunique_by = 'user'", "-1", "2", "1"}}) {
    facts_path += "x";
    start(fmt::format("{}free = true\n{}", kTokens, meter));
    send({usage_event("a", "5", "2024-01-01T00:00:00Z", R"(,"user":7)"),
          usage_event("b", "2", "2024-01-09T00:00:00Z", R"(,"user":"7")"),
          usage_event("c", "9", "2024-01-09T00:00:00Z", R"(,"user":"bo")")});
    EXPECT_EQ(invoice()["lines"][0]["quantity"], before) << meter;
    send({correction("r", "c", refund)});
    EXPECT_EQ(close(), "ok");
    EXPECT_EQ(invoice()["lines"][0]["quantity"], after) << meter;
  }
}

TEST_F(Billing, AFactTakesThePriceOfItsTimeAndContractAndACorrectionItsOriginals) {
  start(kAtOne +
        "[[price]]\nmeter = 'tokens'\nversion = 'b'\nfrom = 2024-01-20T00:00:00Z\nunit_price = 10\n"
        "[[price]]\nmeter = 'tokens'\nversion = 'deal'\ntenant = 'vip'\nunit_price = '0.5'");
  send({usage_event("a", "3"), usage_event("b", "1", "2024-01-20T00:00:00Z"), correction("r", "a", "-1"),
        usage_event("c", "1", "2024-01-25T00:00:00Z", "", "vip")});
  EXPECT_THAT(column(invoice()["lines"], "amount"), ElementsAre("2.00", "10.00"));
  EXPECT_EQ(account("vip").invoice(month("2024-01")).total().text(), "0.5");
  TenantAccount ledger_state = account();
  const json fact = explain_line(ledger_state, month("2024-01"), 1, {})["facts"][1];
  EXPECT_EQ((json{fact["corrects"], fact["price_version"], fact["actor"], fact["reason"]}),
            (json{"a", "a", "tester", "outage"}));
}

TEST_F(Billing, ClosingWaitsForTheWatermarkOrForSilence) {
  start(kAtOne);
  send({usage_event("a", "1"), usage_event("b", "1", "2024-02-01T23:59:59Z")});
  EXPECT_THAT(close("2024-01", absl::Minutes(59)), HasSubstr("not_ready"));
  send({usage_event("c", "1", "2024-02-02T00:00:00Z")});
  EXPECT_EQ(close("2024-01", {}), "ok");
  EXPECT_THAT(close("2024-02", absl::Minutes(59)), HasSubstr("not_ready"));
  EXPECT_EQ(close("2024-02", absl::Minutes(1)), "ok");
  EXPECT_THAT(close("2024-05"), HasSubstr("not_ready"));
}

TEST_F(Billing, ALateUnitRepricesItsOwnMonthOnTheNextInvoice) {
  start(kByVolume);
  send({usage_event("a", "10")});
  ASSERT_EQ(close(), "ok");
  const json january = invoice();
  EXPECT_EQ(january["total"], "65.00");
  send({usage_event("late", "1")});
  EXPECT_EQ(close(), "ok");
  EXPECT_EQ(invoice(), january);
  EXPECT_EQ(total("2024-02"), "1.00");
  EXPECT_EQ(total("2024-03"), "0.00");

  ASSERT_EQ(close("2024-02"), "ok");
  send({correction("r", "a", "-6")});
  EXPECT_THAT((Texts{total("2024-02"), total("2024-03")}), ElementsAre("1.00", "-31.00"));
  EXPECT_THAT(explained_ids("2024-01", 1), ElementsAre("a"));
  EXPECT_THAT(explained_ids("2024-02", 1), ElementsAre("late"));
  EXPECT_THAT(explained_ids("2024-03", 1), ElementsAre("r"));
  TenantAccount ledger_state = account();
  EXPECT_THAT(column(adjustment_ledger(ledger_state), "state"), ElementsAre("final", "provisional"));
}

TEST_F(Billing, AnEditedPriceMovesOnlyOpenPeriods) {
  start(kAtOne);
  send({usage_event("a", "1"), usage_event("b", "1", "2024-03-01T00:00:00Z")});
  ASSERT_EQ(close(), "ok");
  start(kTokens + "[[price]]\nmeter = 'tokens'\nversion = 'a'\nunit_price = '100'");
  send({usage_event("late", "2")});
  rebuild();
  EXPECT_THAT((Texts{total(), total("2024-02"), total("2024-03")}), ElementsAre("1.00", "2.00", "100.00"));
}

TEST_F(Billing, AVersionThatHasLeftTheConfigComesBackOnlyWithItsTerms) {
  const auto start_at = [&](const char* version, int unit_price, const char* more = "") {
    start(kTokens + fmt::format("[[price]]\nmeter = 'tokens'\nversion = '{}'\nunit_price = {}\n{}", version,
                                unit_price, more));
  };
  const char* const own = "tenant = 'acme'";
  start_at("listed", 1);
  send({usage_event("a", "1")});
  EXPECT_THROW(start_at("listed", 2, own), BillingError);
  start_at("deal", 10, own);
  send({usage_event("b", "1")});
  EXPECT_THROW(start_at("deal", 20), BillingError);
  start_at("next", 100);
  rebuild();
  EXPECT_THROW(start_at("listed", 2), BillingError);
  EXPECT_THROW(start_at("deal", 20, own), BillingError);
  start_at("deal", 10);
  start_at("listed", 1);
  EXPECT_EQ(total(), "2.00");
  start_at("listed", 2);
  EXPECT_EQ(total(), "4.00");
}

TEST_F(Billing, ACreditIsSpentOnceAfterTheDiscount) {
  start(kAtOne +
        "[[contract]]\ntenant = 'acme'\ndiscount_percent = 10\n[[credit]]\ntenant = 'acme'\nname = "
        "'welcome'\namount = 100\n"
        "[[credit]]\ntenant = 'acme'\nname = 'lapsed'\namount = 100\nthrough = '2023-12'");
  send({usage_event("a", "100"), usage_event("b", "100", "2024-02-01T00:00:00Z")});
  ASSERT_EQ(close(), "ok");
  EXPECT_THAT(column(invoice()["lines"], "amount"), ElementsAre("100.00", "-10.00", "-90.00"));
  EXPECT_THAT(column(invoice("2024-02")["lines"], "amount"), ElementsAre("100.00", "-10.00", "-10.00"));
  EXPECT_THAT(explained_ids("2024-02", 3), ElementsAre("b"));
}

TEST_F(Billing, AMismatchBlocksTheCloseAndSaysWhere) {
  start(kAtOne);
  send({usage_event("a", "5"), usage_event("b", "1", "2024-01-16T00:00:00Z")});
  for (const char* damage :
       {"UPDATE usage SET weight = '6' WHERE weight = '5'", "DELETE FROM usage WHERE weight = '5'",
        "UPDATE usage SET facts = 2", "DELETE FROM records"}) {
    projection->catch_up();
    projection->db().run_script(damage);
    EXPECT_THAT(close(), testing::ContainsRegex("^corrupt: .*acme.*tokens.*2024-01-15T10")) << damage;
    EXPECT_EQ(invoice()["state"], "provisional");
    projection->discard();
  }
  EXPECT_EQ(close(), "ok");
}

TEST_F(Billing, ACrashWhileClosingLeavesTheInvoiceProvisionalOrFinalAndSkipsNoNumber) {
  start(kAtOne);
  std::set<std::string> states;
  for (int round = 0; !states.contains("unharmed"); ++round) {
    const std::string period = to_text(month("2000-01") + 2 * round);
    send({usage_event(period, "5", period + "-10T00:00:00Z")});
    now += absl::Hours(2);
    TenantAccount ledger_state = account();
    disk.fail_operation(disk.operations() + round, log::CrashableDisk::Fault::death);
    try {
      ledger_state.close(month(period), "tester");
      states.insert("unharmed");
    } catch (const std::runtime_error&) {
      states.insert("failed");
    }
    disk.kill_process(round);
    start();
    states.insert(invoice(period)["state"]);
    ASSERT_EQ(close(period), "ok");
    EXPECT_EQ(total(period), "5.00");
    EXPECT_EQ(invoice(period)["number"], round + 1);
  }
  EXPECT_THAT(states, ElementsAre("failed", "final", "provisional", "unharmed"));
}

// Whatever the order of events and closings, each fact is on exactly one invoice, and the bills add up to
// what the months would have cost had nothing been late.
TEST_F(Billing, LatenessAndRebuildsNeverChangeWhatIsOwed) {
  start(kByVolume);
  std::mt19937 random(3);
  std::map<int, Decimal> used;
  Texts sent;
  for (int step = 0; step < 150; ++step) {
    const int which = 1 + static_cast<int>(random() % 4);
    if (random() % 25 == 0) {
      ASSERT_EQ(close(fmt::format("2024-0{}", which)), "ok");
    }
    const std::string quantity = fmt::format("0.{:03}", random() % 700);
    used[which] += Decimal::of(quantity);
    send({usage_event(sent.emplace_back(std::to_string(step)), quantity,
                      fmt::format("2024-0{}-11T00:00:00Z", which))});
  }
  Decimal owed;
  for (const auto& [which, quantity] : used)
    owed += billing::total(rate(catalog->meter("tokens")->prices.at("")[0], quantity)).rounded(2);
  json invoices;
  Texts explained;
  for (const Period period : account().periods()) {
    const json& each = invoices[to_text(period)] = invoice(to_text(period));
    owed += -Decimal::of(each["total"].get<std::string>());
    for (const json& line : each["lines"])
      std::ranges::copy(explained_ids(to_text(period), line["number"]), std::back_inserter(explained));
  }
  EXPECT_EQ(owed.text(), "0");
  EXPECT_THAT(invoices.dump(), HasSubstr("adjustment"));
  EXPECT_THAT(explained, testing::UnorderedElementsAreArray(sent));
  rebuild();
  for (const auto& [period, each] : invoices.items()) EXPECT_EQ(invoice(period), each);
}

TEST_F(Billing, ExplainPagesThroughEveryFactOnce) {
  start(kAtOne);
  Texts ids;
  Texts events;
  for (std::size_t i = 0; i < kMaxFactsPerPage + 130; ++i)
    events.push_back(usage_event(ids.emplace_back(std::to_string(i)), "1"));
  send(events);
  EXPECT_EQ(explained_ids("2024-01", 1), ids);
}

TEST_F(Billing, ATenantsNameStaysTextInSqlCsvAndHtml) {
  start(kAtOne);
  const std::string tenant = "=1+1\",<script>'); DROP TABLE usage;--";
  send({usage_event("a", "1234.5", "2024-01-15T10:00:00Z", "", tenant), usage_event("a", "1")});
  const Invoice theirs = account(tenant).invoice(month("2024-01"));
  EXPECT_THAT(
      invoice_csv(theirs),
      testing::EndsWith(
          "\r\n\"'=1+1\"\",<script>'); DROP TABLE "
          "usage;--\",2024-01,provisional,1,usage,tokens,2024-01,tokens,a,1,1234.5,token,1234.50,USD,,\r\n"));
  EXPECT_THAT(invoice_html(theirs, "now"),
              AllOf(HasSubstr("&quot;,&lt;script&gt;&#39;"), Not(HasSubstr("<script")),
                    HasSubstr("1,234.50 USD"), HasSubstr("<rect")));
  EXPECT_EQ(total(), "1.00");
}

}  // namespace
}  // namespace allot::billing
