#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

using Freed = Adjustments::Freed;

TEST(Capacity, AFreeGivesBackOnEveryLevelOncePerKeyAndNeverMoreThanIsUsed) {
  Rig rig(quota("disk", "limit = 100") + quota("disk/*", "limit = 80"));
  rig.consume("disk/a", 70);
  const Answer held = rig.reserve("disk/a", 10);
  EXPECT_EQ(rig.free("disk/a", 71), Freed::exceeds_usage);
  EXPECT_EQ(rig.free("disk/a", 30, "k"), Freed::done);
  rig.stop_and_start(1s);
  EXPECT_EQ(rig.free("disk/a", 30, "k"), Freed::replayed);
  EXPECT_EQ(rig.free("disk/a", 31, "k"), Freed::key_conflict);
  EXPECT_EQ(rig.commit(held), ResultCode::ok);
  EXPECT_EQ(rig.committed("disk/a"), 50);
  EXPECT_EQ(rig.committed("disk"), 50);
}

TEST(Capacity, APoolFreesOnlyItsOwnUsage) {
  Rig rig(quota("org", "limit = 1000") + quota("org/a", "limit = 100") + quota("org/a/x", "limit = 100") +
          quota("org/bare/b", "limit = 100") + quota("org/api", "rate = '100/s'") +
          quota("other", "limit = 9") + quota("other/a", "limit = 9"));
  rig.consume("org/a/x", 80);
  rig.consume("org/bare/b", 5);
  rig.consume("other/a", 9);
  EXPECT_EQ(rig.free("org", 60, "k"), Freed::exceeds_usage);
  EXPECT_EQ(rig.free("org/a", 1), Freed::exceeds_usage);
  rig.consume("org", 7);
  rig.consume("org/api", 3);  // a rate keeps nothing, so only the pool can free this
  EXPECT_EQ(rig.free("org", 11), Freed::exceeds_usage);
  EXPECT_EQ(rig.free("org", 10, "k"), Freed::done);
  EXPECT_EQ(rig.committed("org"), 85);
}

TEST(Capacity, WhatAChildSpentInAnEarlierWindowOfItsPoolDoesNotBlockThePoolsFree) {
  Rig rig(quota("org", "limit = 1000; window = 'day'") + quota("org/a", "limit = 100"));
  rig.consume("org/a", 80);
  rig.pass(24h);
  rig.consume("org", 10);
  EXPECT_EQ(rig.free("org", 10), Freed::done);
}

TEST(Concurrency, ComesBackOnCommitReleaseAndExpiry) {
  Rig rig(quota("jobs", "kind = 'concurrency'; limit = 3"));
  const Answer first = rig.reserve("jobs", 1);
  const Answer second = rig.reserve("jobs", 1);
  ASSERT_TRUE(rig.reserve("jobs", 1, {.ttl = 1s}));
  EXPECT_EQ(rig.reserve("jobs", 1).code, ResultCode::over_limit);
  rig.commit(first);
  rig.release(second);
  EXPECT_EQ(rig.standing("jobs").available(), 2);
  rig.pass(1s);
  EXPECT_EQ(rig.standing("jobs").available(), 3);
}

TEST(Kinds, MixAlongOnePathAndInOneReserveAllOrNothing) {
  Rig rig(quota("api", "rate = '10/s'") + quota("api/*", "limit = 8; window = 'day'") +
          quota("api/*/live", "kind = 'concurrency'; limit = 5") +
          quota("jobs", "kind = 'concurrency'; limit = 1"));
  const Answer hold = rig.reserve({{"api/a/live", 4}, {"jobs", 1}});
  EXPECT_EQ(rig.reserve({{"api/a/live", 1}, {"jobs", 1}}).refuser, "jobs");
  EXPECT_EQ(rig.standing("api").available(), 6);
  ASSERT_EQ(rig.commit(hold, {3, 1}), ResultCode::ok);
  EXPECT_EQ(rig.standing("api").available(), 7);
  EXPECT_EQ(rig.standing("api/a").available(), 5);
  EXPECT_EQ(rig.standing("api/a/live").available(), 5);
  EXPECT_EQ(rig.standing("jobs").available(), 1);
}

TEST(Overrun, IsRefusedByDefaultAndTheHoldStands) {
  Rig rig(quota("tokens", "limit = 100"));
  const Answer hold = rig.reserve("tokens", 10);
  EXPECT_EQ(rig.commit(hold, {11}), ResultCode::exceeds_hold);
  EXPECT_EQ(rig.commit(hold, {10}), ResultCode::ok);
}

TEST(Overrun, WhenChargedGoesPastTheLimitOnEveryLevel) {
  Rig rig(quota("tokens", "limit = 100; overrun = 'charge'") + quota("tokens/*", "limit = 50"));
  EXPECT_EQ(rig.commit(rig.reserve("tokens/a", 10), {120}), ResultCode::ok);
  rig.stop_and_start(1s);
  EXPECT_EQ(rig.committed("tokens/a"), 120);
  EXPECT_EQ(rig.reserve("tokens/b", 1).refuser, "tokens");
}

constexpr const char* kStrict = "limit = 1000; durability = 'strict'; durability_step = 100";

TEST(Strict, GrantsThatAPowerLossHidesAreNeverGrantedAgain) {
  for (const std::uint64_t amount : {1, 7, 100, 333}) {
    Rig rig(quota("money", kStrict));
    std::uint64_t granted = 0;
    for (unsigned count = 1; rig.consume("money", amount) == ResultCode::ok; ++count) {
      granted += amount;
      if (count % 2 == 0 && count % 40 < 3) rig.lose_power();
      ASSERT_GE(rig.committed("money"), granted);
    }
    EXPECT_LE(granted, 1000);
    EXPECT_GE(granted, 200);
  }
}

TEST(Strict, OnlyALostSegmentCostsAllowanceAndAnAsyncQuotaForgetsInstead) {
  Rig rig(quota("money", kStrict) + quota("plain", "limit = 1000"));
  rig.consume("money", 10);
  rig.crash_and_restart();
  rig.stop_and_start(1s);
  EXPECT_EQ(rig.committed("money"), 10);
  rig.consume("money", 5);
  rig.consume("plain", 5);
  rig.lose_power();
  EXPECT_EQ(rig.committed("money"), 100);
  EXPECT_EQ(rig.committed("plain"), 0);
}

TEST(Strict, AParentAndItsChildAreNotChargedTwiceForTheSameAllowance) {
  Rig rig(quota("money", kStrict) + quota("money/a", kStrict));
  rig.consume("money/a", 10);
  rig.lose_power();
  EXPECT_EQ(rig.committed("money/a"), 100);
  EXPECT_EQ(rig.committed("money"), 100);
}

}  // namespace
}  // namespace allot::engine
