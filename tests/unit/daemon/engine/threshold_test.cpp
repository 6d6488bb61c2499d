#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Threshold, IsRaisedOnceAWindowAcrossRestarts) {
  Rig rig(quota("q", "limit = 100; window = 'hour'; soft = [80, 95]"));
  const auto raised_after = [&](std::uint64_t amount) {
    rig.consume("q", amount);
    return rig.raised_thresholds().size();
  };
  EXPECT_EQ(raised_after(79), 0);
  EXPECT_EQ(raised_after(1), 1);
  rig.stop_and_start(1s);
  EXPECT_EQ(raised_after(1), 1);
  EXPECT_EQ(raised_after(14), 2);
  rig.pass(1h);
  EXPECT_EQ(raised_after(80), 3);
  EXPECT_EQ(rig.tally().thresholds, 3);
}

TEST(Threshold, IsRaisedByWhatIsSpentAndNeverByAnEstimate) {
  for (const std::string kind : {"limit = 100", "limit = 100; window = 'day'", "rate = '100/d'"}) {
    Rig rig(quota("q/*", kind + "; soft = 80"));
    const Answer hold = rig.reserve("q/a", 90);
    rig.pass(1s);
    rig.commit(hold, {2});
    EXPECT_THAT(rig.raised_thresholds(), IsEmpty()) << kind;
    rig.consume("q/a", 85);
    EXPECT_THAT(rig.raised_thresholds(), ElementsAre("q/a:80")) << kind;
  }
}

TEST(Threshold, IsNotMissedWhenTheWindowTurnsBeforeTheNextLook) {
  Rig rig(quota("q", "limit = 100; window = 'minute'; soft = 80"));
  rig.consume("q", 85);
  rig.skip(1min);
  rig.crash_and_restart();
  EXPECT_EQ(rig.committed("q"), 0);
  EXPECT_THAT(rig.raised_thresholds(), ElementsAre("q:80"));
}

TEST(Threshold, IsNotMissedWhenAFreeComesBeforeTheNextLook) {
  Rig rig(quota("p", "limit = 100; soft = 50") + quota("p/a", "limit = 100; soft = 80"));
  rig.consume("p/a", 85);
  rig.engine().drain.run();
  ASSERT_EQ(rig.engine().adjustments.free(*rig.engine().context.ledger_state.find("p/a"), 85, "", "test"),
            Adjustments::Freed::done);
  EXPECT_THAT(rig.raised_thresholds(), ElementsAre("p/a:80", "p:50"));
}

TEST(Threshold, OfARateIsNotMissedWhenTheBucketRefillsBeforeTheNextLook) {
  Rig rig(quota("q", "rate = '10000/s'; burst = 100; soft = 80"));
  for (std::size_t bursts = 1; bursts <= 2; ++bursts) {
    rig.consume("q", 80);
    rig.pass(10ms);
    EXPECT_EQ(rig.raised_thresholds().size(), bursts);
  }
  rig.consume("q", 79);
  rig.stop_and_start(1s);
  EXPECT_EQ(rig.raised_thresholds().size(), 2);
}

TEST(Threshold, IsRaisedAgainUnderAHigherLimit) {
  const auto config = [](const char* limit) {
    return quota("q", std::string("window = 'month'; soft = 80; limit = ") + limit);
  };
  Rig rig(config("100"));
  rig.consume("q", 85);
  rig.reload(config("1000"));
  rig.consume("q", 714);
  EXPECT_EQ(rig.raised_thresholds().size(), 1);
  rig.consume("q", 1);
  EXPECT_EQ(rig.raised_thresholds().size(), 2);
  rig.engine().adjustments.set_limit({.name = "q", .limit = 2000});
  rig.stop_and_start(1s);
  rig.consume("q", 800);
  EXPECT_EQ(rig.raised_thresholds().size(), 3);
}

TEST(Threshold, IsNotRepeatedByALimitThatMovesWhileNothingIsSpent) {
  Rig rig(quota("q", "limit = 100; soft = 80"));
  rig.consume("q", 95);
  for (const std::uint64_t limit : {110, 1000, 100, 10}) {
    rig.settle();
    rig.engine().adjustments.set_limit({.name = "q", .limit = limit});
  }
  EXPECT_THAT(rig.raised_thresholds(), ElementsAre("q:80"));
}

TEST(Threshold, WithoutAWindowIsArmedAgainOnceUsageHasHalved) {
  Rig rig(quota("q", "limit = 100; soft = [10, 80]"));
  for (const auto& [freed, raised] : {std::pair{10U, 2U}, {40, 3}}) {
    rig.consume("q", 80 - rig.committed("q"));
    rig.free("q", freed);
    rig.consume("q", freed);
    EXPECT_EQ(rig.raised_thresholds().size(), raised);
  }
}

TEST(Threshold, OfAConcurrencyGoesByItsHolds) {
  Rig rig(quota("q", "kind = 'concurrency'; limit = 10; soft = 80"));
  rig.reserve("q", 8);
  EXPECT_THAT(rig.raised_thresholds(), ElementsAre("q:80"));
}

TEST(Threshold, ThatAnOlderLedgerHasStandsOnlyIfSpendingReachedIt) {
  Rig rig(quota("q", "limit = 100; window = 'day'"));
  rig.consume("q", 60);
  rig.engine().context.recorder.record(
      ledger::ThresholdSet{*rig.engine().context.ledger_state.find("q"), 80});
  rig.reload(quota("q", "limit = 100; window = 'day'; soft = [50, 80]"));
  EXPECT_EQ(rig.tally().thresholds, 0);
  rig.consume("q", 20);
  EXPECT_THAT(rig.raised_thresholds(), ElementsAre("q:80", "q:80"));
}

}  // namespace
}  // namespace allot::engine
