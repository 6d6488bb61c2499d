#include "base/text/units.hpp"
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

// Spends 100 in 2027, 20 in February, 7 on the 2nd of March and 3 on the 11th, which is today.
void spend_over_a_year(Rig& rig) {
  for (const auto& [amount, days] : {std::pair{100, 240}, {20, 25}, {7, 9}, {3, 0}}) {
    ASSERT_EQ(rig.consume("q", amount), ResultCode::ok);
    rig.pass(24h * days);
  }
}
constexpr const char* kYearAgo = "2027-06-11T12:00:00Z";

TEST(WindowChange, AnAddedWindowCountsOnlyWhatWasSpentWithinIt) {
  for (const auto& [window, within] : {std::pair{"'day'", 3},
                                       {"'month'", 10},
                                       {"'year'", 30},
                                       {"'month'; anchor = 2024-01-05", 3},
                                       {"'year'; anchor = '2020-06-01'", 130},
                                       {"'month'; anchor = '2024-01-31'", 10}}) {
    Rig rig(quota("q", "limit = 130"), kYearAgo);
    spend_over_a_year(rig);
    rig.reload(quota("q", std::string("limit = 130; window = ") + window));
    EXPECT_EQ(rig.committed("q"), within) << window;
    rig.lose_power();
    EXPECT_EQ(rig.committed("q"), within) << window;
  }
}

TEST(WindowChange, OneAfterAnotherNeverDropsTheSameUsageTwice) {
  Rig rig(quota("q", "limit = 130"), kYearAgo);
  spend_over_a_year(rig);
  for (const auto& [window, within] :
       {std::pair{"year", 30}, {"month", 10}, {"none", 10}, {"month", 10}, {"day", 3}}) {
    rig.reload(quota("q", std::string("limit = 130; window = '") + window + "'"));
    EXPECT_EQ(rig.committed("q"), within) << window;
  }
  rig.pass(12h);
  EXPECT_EQ(rig.committed("q"), 0);
}

TEST(WindowChange, TakesAFreeToHaveFreedTheOldestUnitsAndKeepsHolds) {
  Rig rig(quota("q", "limit = 200"), kYearAgo);
  spend_over_a_year(rig);
  rig.free("q", 115);
  rig.reserve("q", 50);
  rig.reload(quota("q", "limit = 200; window = 'month'"));
  EXPECT_EQ(rig.committed("q"), 10);
  EXPECT_EQ(rig.standing("q").available(), 140);
}

TEST(WindowChange, ArmsAThresholdThatOnlyOlderUsageHadReached) {
  Rig rig(quota("q", "limit = 130; soft = 80"), kYearAgo);
  spend_over_a_year(rig);
  rig.reload(quota("q", "limit = 130; soft = 80; window = 'month'"));
  rig.consume("q", 100);
  EXPECT_EQ(rig.raised_thresholds().size(), 2);
}

// Too much to replay at once, in a file that begins with a checkpoint.
TEST(WindowChange, GoesOnOverManyRoundsWhereTheLedgerIsLong) {
  const std::string ledger = "[ledger]\nfile_size = '8MiB'\n";
  Rig rig(quota("q", "limit = 200") + ledger, kYearAgo);
  for (int frame = 0; frame < 28; ++frame) {
    rig.consume("q", 1);
    rig.engine().context.recorder.record(
        ledger::LimitSet{.name = "filler", .reason = std::string(512 << 10, 'x')});
    rig.settle();
  }
  spend_over_a_year(rig);
  const auto monthly = std::make_shared<config::Config>(*rig.engine().context.config);
  monthly->rules = config::parse(quota("q", "limit = 200; window = 'month'"), "test.toml").rules;
  ASSERT_FALSE(rig.engine().reload(monthly));
  const ledger::Account& account = rig.engine().context.ledger_state.account(0);
  ASSERT_EQ(account.committed, 158) << "it is still reading";
  rig.consume("q", 1);
  rig.settle();
  EXPECT_EQ(rig.committed("q"), 11);
  EXPECT_EQ(rig.record("q").window_end_ms.load(), text::parse_time("2028-04-01"));
}

}  // namespace
}  // namespace allot::engine
