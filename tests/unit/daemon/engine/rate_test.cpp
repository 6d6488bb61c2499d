#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

TEST(Rate, ASecondIsCreditedOnceWhenClockReadingsGoBackAndForth) {
  Rig rig(quota("api", "rate = '10/s'; burst = 30"));
  rig.consume("api", 30);
  rig.pass(2s);
  EXPECT_EQ(rig.consume("api", 5), ResultCode::ok);
  EXPECT_EQ(rig.consume("api", 5, {.clock_error = -1s}), ResultCode::ok);
  EXPECT_EQ(rig.standing("api").available(), 10);
  EXPECT_EQ(rig.consume("api", 11), ResultCode::over_limit);
}

TEST(Rate, TenEveryThirtySecondsTriedEachSecondGrantsExactlyTen) {
  Rig rig(quota("api", "rate = '10/30s'"));
  rig.consume("api", 10);
  int grants = 0;
  for (int second = 0; second < 30; ++second) {
    rig.pass(1s);
    grants += rig.consume("api", 1) == ResultCode::ok ? 1 : 0;
  }
  EXPECT_EQ(grants, 10);
}

TEST(Rate, TheTopRateIsExactlyFullAfterTenIdleYears) {
  Rig rig(quota("api", "rate = '68719476735/1ms'; burst = 281474976710655"));
  ASSERT_EQ(rig.consume("api", shm::kMaxAmount), ResultCode::ok);
  rig.pass(std::chrono::days(3653));
  EXPECT_EQ(rig.consume("api", shm::kMaxAmount), ResultCode::ok);
  EXPECT_EQ(rig.consume("api", 1), ResultCode::over_limit);
}

TEST(Rate, RetryAfterIsTrueToTheMicrosecond) {
  Rig rig(quota("api", "rate = '7/3s'"));
  rig.consume("api", 7);
  const std::chrono::microseconds wait(rig.reserve("api", 2).retry_after_us.value());
  EXPECT_EQ(wait, 857'143us);
  rig.pass(wait - 1us);
  EXPECT_FALSE(rig.reserve("api", 2));
  rig.pass(1us);
  EXPECT_TRUE(rig.reserve("api", 2));
  EXPECT_EQ(rig.reserve("api", 8).code, ResultCode::never_fits);
}

TEST(Rate, WhatIsNotUsedComesBackButNotOnTopOfARefill) {
  Rig rig(quota("api", "rate = '10/s'"));
  rig.commit(rig.reserve("api", 8), {3});
  EXPECT_EQ(rig.standing("api").available(), 7);
  const Answer slow = rig.reserve("api", 7);
  rig.pass(5s);
  rig.consume("api", 10);
  rig.release(slow);
  EXPECT_EQ(rig.standing("api").available(), 0);
}

TEST(Rate, AChargedOverrunIsADebtThatMustRefillFirst) {
  Rig rig(quota("api", "rate = '10/s'; overrun = 'charge'"));
  rig.commit(rig.reserve("api", 1), {30});
  EXPECT_EQ(rig.reserve("api", 1).retry_after_us, 2'100'000);
}

TEST(Rate, NoRestartOrReloadRefillsABucket) {
  Rig rig(quota("api", "rate = '100/h'"));
  rig.consume("api", 60);
  rig.crash_and_restart();
  rig.stop_and_start(1ms);
  rig.reload(quota("api", "rate = '100/d'"));
  EXPECT_EQ(rig.standing("api").available(), 40);
  rig.lose_power();
  EXPECT_EQ(rig.standing("api").available(), 40);
}

}  // namespace
}  // namespace allot::engine
