#include "tests/system/metering/fixture.hpp"

#include <set>

namespace allot::harness {
namespace {

TEST(MonthEnd, ClosingAllNumbersEachTenantThatIsReadyAndNamesTheRest) {
  Daemon daemon(kPriced + "[[meter]]\nname = 'unlisted'");
  std::string table = "id,subject,type,time,quantity\n1,odd,unlisted,2024-09-03T10:00:00Z,1\n";
  table += "1,newcomer,tokens,2024-10-03T10:00:00Z,1\n";
  for (int i = 0; i < 1200; ++i) table += fmt::format("1,t{},tokens,2024-09-03T10:00:00Z,1\n", i);
  ASSERT_THAT(daemon.ask({"ingest", "--csv", "-"}, table), Has(R"({"exit": 0})"));
  ASSERT_THAT(daemon.ask({"invoice", "close", "t7", "2024-09"}), Has(R"({"number": 1})"));

  const Words close_all{"invoice", "close", "--all", "2024-09"};
  Process interrupted(daemon.command(close_all));
  ASSERT_TRUE(eventually([&] { return daemon.ask({"status"})["metering"]["invoices_closed"] > 1; }));
  daemon.kill();
  interrupted.wait();
  daemon.start();
  const Json reply = daemon.ask(close_all);
  EXPECT_THAT(reply, Has(R"({"exit": 1, "not_closed": [{"tenant": "odd", "status": "not_ready"}]})"));
  EXPECT_EQ(reply["closed"].get<int>() + reply["already_closed"].get<int>(), 1200);

  std::set<int> numbers;
  const Json rows = daemon.allot({"--json", "invoice", "list", "--period", "2024-09"}).json_lines();
  for (const Json& row : rows) {
    if (row["state"] == "final") numbers.insert(row["number"].get<int>());
  }
  EXPECT_THAT(rows[0], Has(R"({"tenant": "odd", "unpriced": true})"));
  EXPECT_EQ(std::tuple(rows.size(), numbers.size(), *numbers.rbegin()), std::tuple(1201, 1200, 1200));
  EXPECT_THAT(daemon.verify(), Has(R"({"exit": 0, "invoices": 1200})"));
  EXPECT_THAT(daemon.ask({"invoice", "close", "2024-09"}), IsInvalid("--all"));
}

TEST(MonthEnd, AMistypedTenantIsRefusedWithTheNearestName) {
  const Daemon daemon(kPriced + "[[contract]]\ntenant = 'silent'");
  ingest(daemon, event("a", "1") + event("a", "1", "globex"));
  EXPECT_THAT(daemon.ask({"invoice", "close", "amce", "2024-09"}), IsInvalid(R"(did you mean "acme"?)"));
  EXPECT_THAT(daemon.ask({"invoice", "close", "silent", "2024-09"}),
              Has(R"({"number": 1, "total": "0.00"})"));
}

TEST(MonthEnd, AMetersUnitAndAggregationStayOnceItHasUsage) {
  Daemon daemon("meter = [{name = 'tokens', unit = 'token'}]");
  ingest(daemon, event("a", "1"));
  for (const char* keys : {"unit = 'tokens'", "unit = 'token', aggregation = 'max'"}) {
    daemon.write_config(fmt::format("meter = [{{name = 'tokens', {}}}]", keys));
    EXPECT_THAT(daemon.ask({"reload"}), IsInvalid("give the meter a new name"));
  }
}

TEST(MonthEnd, TheCurrencyCanChangeOnlyUntilThereIsUsage) {
  Daemon daemon(kPriced);
  const auto reload_with = [&](const char* setting) {
    daemon.write_config(std::string(kPriced).insert(kPriced.find("idle_after"), setting));
    return daemon.ask({"reload"});
  };
  EXPECT_THAT(reload_with("currency = 'EUR'\n"), Has(R"({"exit": 0})"));
  ingest(daemon, event("a", "1"));
  EXPECT_THAT(reload_with(""), IsInvalid("priced in EUR"));
  EXPECT_THAT(invoice(daemon, "close"), Has(R"({"currency": "EUR"})"));
  EXPECT_THAT(reload_with("currency = 'EUR'\ncurrency_places = 4\n"), IsInvalid("closed with 2"));
}

}  // namespace
}  // namespace allot::harness
