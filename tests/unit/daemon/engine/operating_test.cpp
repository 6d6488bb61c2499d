#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

TEST(Reload, ALimitBelowUsageRefusesNewGrantsAndHonoursSettlements) {
  Rig rig(quota("disk", "limit = 100"));
  const Answer hold = rig.reserve("disk", 80);
  rig.reload(quota("disk", "limit = 10"));
  EXPECT_EQ(rig.reserve("disk", 1).code, ResultCode::over_limit);
  EXPECT_EQ(rig.commit(hold), ResultCode::ok);
  EXPECT_EQ(rig.committed("disk"), 80);
}

TEST(Reload, ARemovedQuotaIsUnknownLetsItsHoldsEndAndHasItsUsageIfItReturns) {
  const std::string config = quota("disk", "limit = 100");
  Rig rig(config);
  const Answer hold = rig.reserve("disk", 30);
  rig.reload(quota("other", "limit = 1"));
  EXPECT_EQ(rig.reserve("disk", 1).code, ResultCode::unknown_quota);
  EXPECT_EQ(rig.commit(hold), ResultCode::ok);
  rig.pass(1h);
  rig.stop_and_start(1s);
  rig.reload(config);
  EXPECT_EQ(rig.committed("disk"), 30);
}

TEST(Reload, AChangeOfKindDropsCommittedUnitsAndKeepsHolds) {
  Rig rig(quota("q", "limit = 10"));
  rig.consume("q", 4);
  const Answer hold = rig.reserve("q", 3);
  rig.reload(quota("q", "kind = 'concurrency'; limit = 10"));
  EXPECT_EQ(rig.standing("q").available(), 7);
  rig.commit(hold);
  rig.settle();
  EXPECT_EQ(rig.standing("q").available(), 10);
  const Answer second = rig.reserve("q", 3);
  rig.reload(quota("q", "rate = '10/d'"));
  EXPECT_EQ(rig.consume("q", 10), ResultCode::ok);
  EXPECT_EQ(rig.release(second), ResultCode::ok);
  EXPECT_EQ(rig.standing("q").available(), 0);
  rig.reload(quota("q", "limit = 10"));
  EXPECT_EQ(rig.standing("q").available(), 10);
}

TEST(Reload, APoolAddedLaterStartsWithWhatItsChildrenHave) {
  const std::string tenants = quota("disk/*", "limit = 100");
  Rig rig(tenants);
  rig.consume("disk/a", 30);
  rig.consume("disk/b", 20);
  rig.reload(quota("disk", "limit = 60") + tenants);
  EXPECT_EQ(rig.reserve("disk/c", 11).refuser, "disk");
  rig.reload(tenants);
  rig.consume("disk/c", 5);
  rig.reload(quota("disk", "limit = 60") + tenants);
  EXPECT_EQ(rig.committed("disk"), 55);
}

TEST(Reload, LeavesAPoolThatWasReconciledToZeroAlone) {
  const std::string config = quota("disk", "limit = 60") + quota("disk/*", "limit = 100");
  Rig rig(config);
  rig.consume("disk/a", 30);
  rig.settle();
  rig.engine().adjustments.adjust({.quota = *rig.engine().context.ledger_state.find("disk"),
                                   .change = -30,
                                   .cause = ledger::AdjustmentCause::reconcile});
  rig.reload(config);
  rig.crash_and_restart();
  EXPECT_EQ(rig.committed("disk"), 0);
}

TEST(Reload, AConfigThatDoesNotFitChangesNothing) {
  Rig rig(quota("q", "limit = 1") + quota("k/*", "limit = 1"));
  for (int key = 0; key < 40; ++key) rig.consume("k/" + std::to_string(key), 1);
  std::string config = quota("q", "limit = 2");
  for (int index = 0; index < 30; ++index) config += quota("n" + std::to_string(index), "limit = 1");
  EXPECT_THAT(rig.reload(config), testing::Optional(testing::HasSubstr("max_quotas")));
  EXPECT_EQ(rig.standing("q").limit, 1);
}

TEST(Shadow, GrantsAndCountsWhatItWouldRefuseWhileOtherLevelsStillEnforce) {
  Rig rig(quota("t", "limit = 100") + quota("t/*", "limit = 10; mode = 'shadow'"));
  for (const std::uint64_t amount : {10, 1, 50}) EXPECT_EQ(rig.consume("t/a", amount), ResultCode::ok);
  EXPECT_EQ(rig.reserve("t/a", 40).refuser, "t");
  rig.settle();
  EXPECT_EQ(rig.engine().applier.shadow_refusals(*rig.engine().context.ledger_state.find("t/a")), 2);
  rig.reload(quota("t", "limit = 100") + quota("t/*", "limit = 10"));
  EXPECT_EQ(rig.reserve("t/a", 1).refuser, "t/a");
}

TEST(Activity, CountsGrantsAtEachLevelAndRefusalsByTheLevelThatRefused) {
  Rig rig(quota("p", "limit = 10") + quota("p/*", "limit = 4"));
  for (const char* tenant : {"p/a", "p/b", "p/c"}) {
    for (int request = 0; request < 6; ++request) rig.consume(tenant, 1);
  }
  rig.settle();
  const auto counts = [&](const char* name) {
    const Tally::Counts found =
        rig.engine().activity.of(rig.engine().context.ledger_state.find(name).value());
    return std::pair(found.grants, found.refusals);
  };
  EXPECT_THAT(counts("p"), testing::Pair(10, 4));
  EXPECT_THAT(counts("p/a"), testing::Pair(4, 2));
  EXPECT_THAT(counts("p/c"), testing::Pair(2, 0));
  EXPECT_EQ(rig.tally().refusals, 8);
}

}  // namespace
}  // namespace allot::engine
