#include <random>

#include "tests/unit/daemon/engine/borrowers.hpp"

namespace allot::engine {
namespace {

TEST(Lending, GrantsTheWholeLimitToWhoeverAsksAndNoMore) {
  Borrowers hosts("limit = 1000", 3);
  ASSERT_EQ(hosts[1].consume("q", 10), ResultCode::ok);
  EXPECT_EQ(hosts.drain(0), 990);
  EXPECT_EQ(hosts[2].reserve("q", 1).code, ResultCode::over_limit);
  EXPECT_EQ(hosts[2].reserve("q", 1001).code, ResultCode::never_fits);
  EXPECT_EQ(hosts[2].standing("q").limit, 1000);
  EXPECT_EQ(hosts[2].standing("q").available(), 0);
}

TEST(Lending, RefillsAheadOfSteadyDemandWithFewReports) {
  Borrowers hosts("limit = 1_000_000", 2);
  unsigned waits = 0;
  hosts[0].meanwhile = [&] { ++waits; };
  for (int step = 0; step < 500; ++step) {
    ASSERT_EQ(hosts[0].consume("q", 500), ResultCode::ok);
    hosts.pass(20ms);
  }
  EXPECT_EQ(waits, 0);
  EXPECT_LT(hosts.reports, 40);
}

TEST(Lending, GivesBackWhatIsIdleAndThenFallsSilent) {
  Borrowers hosts("limit = 1_000_000", 1);
  for (int step = 0; step < 20; ++step) ASSERT_EQ(hosts[0].consume("q", 5000), ResultCode::ok);
  for (int second = 0; second < 70; ++second) hosts.pass(1s);
  EXPECT_EQ(hosts.pools["q"].claimed(), 100'000);
  const unsigned before = hosts.reports;
  hosts.pass(1h);
  EXPECT_EQ(hosts.reports, before);
}

TEST(Lending, NeverLendsAgainWhatACutOffHostMayHaveSpent) {
  Borrowers hosts("limit = 1000", 2);
  ASSERT_EQ(hosts[0].consume("q", 100), ResultCode::ok);
  hosts.pass(10ms);
  hosts.links[0] = Borrowers::Link::down;
  const std::uint64_t by_other = hosts.drain(1);
  const std::uint64_t by_cut_off = hosts.drain(0);
  EXPECT_GT(by_cut_off, 0);
  EXPECT_EQ(100 + by_other + by_cut_off, 1000);
  EXPECT_EQ(hosts[0].reserve("q", 1).code, ResultCode::cut_off);
  EXPECT_EQ(hosts[1].reserve("q", 1).code, ResultCode::over_limit);
}

TEST(Lending, LetsACutOffHostBorrowAndTakesTheDebtFromTheNextWindow) {
  Borrowers hosts("limit = 100; window = 'day'; borrow = 30", 2);
  hosts.links[0] = Borrowers::Link::down;
  EXPECT_EQ(hosts.drain(1) + hosts.drain(0), 130);
  hosts.pass(1ms);
  EXPECT_EQ(hosts[0].engine().allowances.rows().at(0).debt, 30);
  hosts[0].crash_and_restart();
  EXPECT_EQ(hosts.drain(0), 0);
  hosts.links[0] = Borrowers::Link::up;
  hosts.pass_slowly(2s);
  hosts.pass(24h);
  hosts.pass_slowly(6s);
  EXPECT_EQ(hosts[0].engine().allowances.rows().at(0).debt, 0);
  EXPECT_EQ(hosts.drain(1), 70);
}

TEST(Lending, GivesACutOffHostNothingForANewWindow) {
  Borrowers hosts("limit = 100; window = 'day'", 1);
  EXPECT_EQ(hosts.drain(0), 100);
  hosts.pass(1s);
  hosts.links[0] = Borrowers::Link::down;
  hosts.pass(24h);
  EXPECT_EQ(hosts.drain(0), 0);
  hosts.links[0] = Borrowers::Link::up;
  hosts.pass_slowly(2s);
  EXPECT_EQ(hosts.drain(0), 100);
}

TEST(Lending, TurnsNoWindowByABorrowersClock) {
  Borrowers hosts("limit = 100; window = 'day'", 2);
  EXPECT_EQ(hosts.drain(1), 100);
  hosts[1].step_wall_clock(48h);
  hosts.pass_slowly(1s);
  EXPECT_EQ(hosts.drain(1), 0);
}

TEST(Lending, PassesAConcurrencySlotToAHostThatWaits) {
  Borrowers hosts("limit = 2; kind = 'concurrency'", 2);
  const Answer first = hosts[0].reserve("q", 1);
  ASSERT_TRUE(hosts[0].reserve("q", 1));
  hosts.pass(200ms);
  EXPECT_EQ(hosts[1].reserve("q", 1).code, ResultCode::over_limit);
  ASSERT_EQ(hosts[0].commit(first), ResultCode::ok);
  EXPECT_FALSE(hosts[0].reserve("q", 1));
  hosts.pass(100ms);
  EXPECT_TRUE(hosts[1].reserve("q", 1));
}

TEST(Lending, HoldsARateAcrossHosts) {
  Borrowers hosts("rate = '100/s'; burst = 50", 2);
  const std::int64_t start_ms = hosts[0].wall_ms();
  std::array<std::uint64_t, 2> granted{};
  while (hosts[0].wall_ms() < start_ms + 5000) {
    for (const unsigned host : {0U, 1U})
      granted[host] += hosts[host].consume("q", 5) == ResultCode::ok ? 5 : 0;
    hosts.pass(5ms);
    ASSERT_LE(granted[0] + granted[1], 50 + (hosts[0].wall_ms() - start_ms) / 10);
  }
  EXPECT_GE(granted[0] + granted[1], 520);
  EXPECT_GE(std::min(granted[0], granted[1]), 200);
}

TEST(Lending, RefillsNoRateForAStepOfTheLendersClock) {
  Borrowers hosts("rate = '10/min'", 1);
  EXPECT_EQ(hosts.drain(0), 10);
  hosts.pass_slowly(1s);
  hosts[0].step_wall_clock(1h);
  hosts.pass_slowly(1s);
  EXPECT_EQ(hosts.drain(0), 0);
  hosts.pass_slowly(12s);
  EXPECT_EQ(hosts.drain(0), 2);
}

TEST(Lending, KeepsAGuaranteeFromOtherBorrowers) {
  Borrowers hosts("limit = 100", 2, quota("q/a", "limit = 100; guarantee = 30; home = 'here'"));
  EXPECT_EQ(hosts.drain(1), 40);
  EXPECT_TRUE(hosts[0].reserve("q/a", 30));
}

TEST(Lending, SetsNothingAsideForAGuaranteeThatAnotherHostServes) {
  Borrowers hosts("limit = 100", 1, quota("q/a", "limit = 100; guarantee = 30; home = 'there'"));
  EXPECT_EQ(hosts.drain(0), 100);
}

TEST(Lending, CountsALostSegmentsAllowanceAsSpentAndHonoursItsHolds) {
  Borrowers hosts("limit = 1000", 2);
  const Answer hold = hosts[0].reserve("q", 50);
  hosts.pass(10ms);
  const std::uint64_t allowance = hosts[0].engine().allowances.rows().at(0).allowance;
  hosts[0].lose_power();
  EXPECT_EQ(hosts[0].committed("q"), allowance);
  EXPECT_EQ(hosts[0].commit(hold), ResultCode::ok);
  hosts.pass_slowly(2s);
  EXPECT_EQ(hosts.drain(1), 1000 - allowance - 50);
}

TEST(Lending, TellsTheLenderOfAnOverrun) {
  Borrowers hosts("limit = 1000; overrun = 'charge'", 2);
  ASSERT_EQ(hosts[0].commit(hosts[0].reserve("q", 1), {600}), ResultCode::ok);
  hosts.pass_slowly(2s);
  EXPECT_EQ(hosts.drain(1), 400);
}

TEST(Lending, LedgerStateNothingPastTheAllowanceForAClientThatForgesTheGate) {
  Borrowers hosts("limit = 1000", 1);
  hosts[0].engine().context.segment.records[0].effective_limit.store(1001);
  ASSERT_EQ(hosts[0].consume("q", 900), ResultCode::ok);
  EXPECT_THROW(hosts[0].settle(), std::runtime_error);
  EXPECT_EQ(hosts[0].engine().context.ledger_state.account(0).committed, 0);
}

TEST(Lending, LeavesNothingAtTheLenderOfAnEvictedQuota) {
  Borrowers hosts("limit = 100; window = 'minute'", 1, "[templates]\nevict_after = '1s'\n", "q/*");
  ASSERT_EQ(hosts[0].consume("q/a", 5), ResultCode::ok);
  for (int second = 0; second < 80; ++second) hosts.pass(1s);
  EXPECT_FALSE(hosts[0].engine().context.ledger_state.find("q/a"));
  EXPECT_THAT(hosts.pools.at("q/a").shares, testing::IsEmpty());
}

TEST(Lending, RefusesATenantWhoseHomeIsAnotherHost) {
  Borrowers hosts("limit = 100", 1,
                  quota("q/a", "limit = 10; home = 'there'") + quota("q/b", "limit = 10; home = 'here'"));
  EXPECT_EQ(hosts[0].reserve("q/a", 1).code, ResultCode::elsewhere);
  EXPECT_TRUE(hosts[0].reserve("q/b", 1));
}

TEST(Lending, RefillsNoRateForAFreeBelowIt) {
  Borrowers hosts("rate = '10/h'", 1, quota("q/a", "limit = 100"));
  ASSERT_EQ(hosts[0].consume("q/a", 10), ResultCode::ok);
  EXPECT_EQ(hosts[0].free("q/a", 10), Adjustments::Freed::done);
  EXPECT_EQ(hosts[0].free("q", 10), Adjustments::Freed::exceeds_usage);
  hosts.pass_slowly(1s);
  EXPECT_EQ(hosts.drain(0), 0);
}

TEST(Lending, RecallsWhatIsIdleWhenTheLimitIsLowered) {
  Borrowers hosts("limit = 100_000", 1);
  ASSERT_EQ(hosts[0].consume("q", 10), ResultCode::ok);
  hosts.pass(10ms);
  hosts.pools["q"].set_terms({.limit = 15}, hosts[0].wall_ms());
  ASSERT_TRUE(hosts.pools["q"].calls("0"));
  hosts[0].engine().allowances.nudge("q");
  hosts.pass(10ms);
  EXPECT_EQ(hosts.drain(0), 5);
}

TEST(Lending, RemembersWhatAHostWithNoShareBorrowedInAnEarlierWindow) {
  lending::Pool pool{{.limit = 100, .window = config::Window{}}};
  pool.settle("0", {.allowance_id = 1, .earlier = 30, .spent = 30, .used = 30, .floor = 30, .borrow = 30},
              1000);
  EXPECT_EQ(pool.claimed(), 30);
}

TEST(Lending, CountsWhatARestoredLedgerHadSpentOnceAgainstCredit) {
  const lending::Terms terms{.limit = 1000, .money_places = 6, .credit = 100};
  const auto spent = [&](std::uint64_t sequence, std::uint64_t amount) {
    return lending::Report{.terms = terms,
                           .allowance_id = 1,
                           .sequence = sequence,
                           .spent = amount,
                           .used = amount,
                           .floor = amount,
                           .lapsed = 5};
  };
  lending::Pool pool{terms};
  pool.settle("a", spent(2, 32), 1);
  EXPECT_EQ(pool.settle("a", spent(1, 30), 2).ever_spent, 37);
  EXPECT_EQ(pool.limit() - pool.claimed(), 63);
  EXPECT_EQ(pool.settle("a", spent(2, 40), 3).ever_spent, 47);
  EXPECT_EQ(pool.limit() - pool.claimed(), 53);
}

TEST(Lending, RefundsOnceInAnyOrderOfReportsAndNeverCredit) {
  lending::Pool pool{{.limit = 100, .money_places = 6}};
  const auto refund = [&](std::uint64_t units, std::int64_t window_end_ms = 0) {
    pool.settle("billing",
                {.allowance_id = 2, .window_end_wall_ms = window_end_ms, .refund = lending::Refund{units}},
                1);
    return pool.limit() - pool.claimed();
  };
  refund(10);
  EXPECT_FALSE(pool.is_empty());
  pool.settle("a", {.allowance_id = 1, .spent = 30, .used = 30, .floor = 30}, 1);
  EXPECT_EQ(refund(10), 80);
  EXPECT_EQ(refund(20, 5), 80) << "that is of another window";
  EXPECT_EQ(refund(20), 90);
  EXPECT_EQ(refund(0), 70);
  pool.terms.credit = 100;
  EXPECT_EQ(refund(20), 70);
}

TEST(Lending, RefundsWhatLiesOutsideTheWindowOnlyUntilItsBorrowerSaysSo) {
  lending::Pool pool{{.limit = 100, .money_places = 6}};
  pool.settle("a", {.allowance_id = 1, .spent = 30, .used = 30, .floor = 30}, 1);
  pool.settle("billing", {.allowance_id = 2, .refund = lending::Refund{5, 20}}, 1);
  EXPECT_EQ(pool.spent(), 10);
  pool.shares[0].forgiven = 12;
  EXPECT_EQ(pool.spent(), 10);
  pool.shares[0].forgiven = 20;
  EXPECT_EQ(pool.spent(), 5);
}

TEST(Lending, LeavesWhatABudgetSpentOfTheLastWindowsAllowanceOutOfTheNext) {
  constexpr std::int64_t kDayMs = 86'400'000;
  const lending::Terms terms{
      .limit = 100, .window = config::Window{.unit = config::Window::Unit::day}, .money_places = 6};
  lending::Pool pool{terms};
  const auto report = [&](std::int64_t wall_ms, std::uint64_t earlier, std::uint64_t spent) {
    pool.settle("a",
                {.terms = terms,
                 .allowance_id = 1,
                 .earlier = earlier,
                 .spent = spent,
                 .used = spent,
                 .floor = spent,
                 .wish = spent + 30,
                 .steady_ms = static_cast<std::uint64_t>(wall_ms),
                 .window_end_wall_ms = (wall_ms / kDayMs + 1) * kDayMs},
                wall_ms);
    return pool.spent();
  };
  report(kDayMs - 900, 0, 0);
  EXPECT_EQ(report(kDayMs + 10, 30, 32), 2);
  EXPECT_EQ(report(kDayMs + 500, 40, 42), 12) << "those ten were lent in this window";
}

TEST(Lending, GivesTheLastCreditToTheFirstThatWaitedAndRefusesTheNextOnceItIsSpent) {
  const lending::Terms terms{.limit = 1000, .money_places = 6, .credit = 10};
  lending::Pool pool{terms};
  const auto settle = [&](const std::string& host, std::uint64_t spent, std::uint64_t floor,
                          std::uint64_t need) {
    return pool.settle(
        host,
        {.terms = terms, .allowance_id = 1, .spent = spent, .used = spent, .floor = floor, .need = need}, 1);
  };
  settle("idle", 0, 5, 0);
  settle("first", 0, 0, 10);
  EXPECT_EQ(settle("next", 0, 0, 10).reach, 10);
  settle("idle", 0, 0, 0);
  EXPECT_EQ(settle("first", 0, 0, 10).keep, 10);
  settle("first", 10, 10, 0);
  EXPECT_EQ(settle("next", 0, 0, 10).reach, 0);
}

TEST(Lending, RefusesNobodyInANewWindowOnTheFiguresOfTheLast) {
  Borrowers hosts("limit = 100; window = 'minute'", 1);
  EXPECT_EQ(hosts.drain(0), 100);
  hosts.pass_slowly(1s);
  hosts.pass(std::chrono::milliseconds(60'000 - hosts[0].wall_ms() % 60'000 - 100));
  ASSERT_EQ(hosts[0].reserve("q", 1).code, ResultCode::over_limit);
  hosts[0].pass(100ms);
  EXPECT_TRUE(hosts[0].reserve("q", 1));
}

TEST(Lending, SaysAtOnceThatWhatIsLeftIsGuaranteedToASibling) {
  Borrowers hosts("limit = 100", 1, quota("q/a", "limit = 100; guarantee = 30; home = 'here'"));
  EXPECT_EQ(hosts.drain(0), 70);
  hosts.pass_slowly(2s);
  EXPECT_EQ(hosts[0].reserve("q", 1).code, ResultCode::guaranteed);
}

TEST(Lending, KeepsAWaitingHostsPlaceThroughItsOtherReports) {
  Borrowers hosts("limit = 2; kind = 'concurrency'", 2);
  ASSERT_TRUE(hosts[0].reserve("q", 2));
  hosts.pass(200ms);
  ASSERT_EQ(hosts[1].reserve("q", 2).code, ResultCode::over_limit);
  hosts[1].join_queue(1, {"q", 2});
  hosts[1].engine().allowances.nudge("q");
  hosts.pass(1ms);
  EXPECT_THAT(hosts.pools["q"].shares, testing::Contains(testing::Field(&lending::Share::need, 2)));
}

TEST(Lending, GivesTheAllowanceBackWhenAReloadEndsTheAllowance) {
  Borrowers hosts("limit = 100_000", 1);
  ASSERT_EQ(hosts[0].consume("q", 10), ResultCode::ok);
  ASSERT_EQ(hosts[0].reload(quota("q", "limit = 50")), std::nullopt);
  hosts.pass(1ms);
  EXPECT_EQ(hosts.pools["q"].claimed(), 10);
}

TEST(Lending, TakesNoFloorFromAForgedCounterAtARestart) {
  Borrowers hosts("limit = 1000", 1);
  hosts[0].engine().context.segment.records[0].counter.reset(shm::Counter::of(900, 0, 1000).bits);
  hosts[0].crash_and_restart();
  hosts.pass(1ms);
  EXPECT_LT(hosts.pools["q"].claimed(), 100);
}

TEST(Lending, ReportsAShadowedQuotasReleasesAsNewsOnly) {
  Borrowers hosts("limit = 1; kind = 'concurrency'; mode = 'shadow'", 1);
  std::vector<Answer> holds(50);
  std::ranges::generate(holds, [&] { return hosts[0].reserve("q", 1); });
  hosts.pass(1s);
  const unsigned before = hosts.reports;
  for (const Answer& hold : holds) {
    ASSERT_EQ(hosts[0].release(hold), ResultCode::ok);
    hosts.pass(1ms);
  }
  EXPECT_LT(hosts.reports - before, 5);
}

TEST(Lending, NeverOversellsThroughLostMessagesCrashesAndPowerLoss) {
  constexpr std::uint64_t kLimit = 3000;
  for (unsigned seed = 0; seed < 5; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Borrowers hosts("limit = 3000; borrow = 10", 3);
    std::uint64_t granted = 0;
    for (int step = 0; step < 250; ++step) {
      const unsigned host = random() % 3;
      const std::uint64_t amount = 1 + random() % 40;
      if (const unsigned choice = random() % 40; choice < 30) {
        granted += hosts[host].consume("q", amount) == ResultCode::ok ? amount : 0;
      } else if (choice < 34) {
        hosts.links[host] = static_cast<Borrowers::Link>(random() % 5 % 3);
      } else if (choice < 36) {
        hosts[host].crash_and_restart();
      } else if (choice == 36) {
        hosts[host].lose_power();
      } else {
        hosts.pass(std::chrono::milliseconds(random() % 1500));
      }
      ASSERT_LE(granted, kLimit + 3 * 10);
    }
    EXPECT_GT(granted, kLimit / 4);
  }
}

TEST(Lending, AStoppingHostWhoseLastReportFailsBorrowsNothing) {
  Borrowers hosts("limit = 1000; borrow = 50", 1);
  ASSERT_EQ(hosts[0].consume("q", 10), ResultCode::ok);
  hosts.pass(1ms);
  hosts.links[0] = Borrowers::Link::down;
  bool handed_back = false;
  hosts[0].engine().allowances.hand_back([&] { handed_back = true; });
  hosts[0].settle();
  hosts.pass(300ms);
  EXPECT_TRUE(handed_back);
  EXPECT_NE(hosts[0].consume("q", 1), ResultCode::ok);
}

}  // namespace
}  // namespace allot::engine
