#include "daemon/clock/wall_clock.hpp"

#include <gtest/gtest.h>

namespace allot {
namespace {

constexpr absl::Duration kFortyDays = absl::Hours(40 * 24);
constexpr absl::Duration kNone;

class WallClockSteps : public testing::Test {
 protected:
  // Lets `time` pass with the system's clock off by `error`, and gives the error of the clock under test.
  absl::Duration run(absl::Duration error, absl::Duration time = absl::Seconds(3)) {
    clock.read(true_time() + error, uptime);
    uptime += time;
    return clock.read(true_time() + error, uptime) - true_time();
  }
  [[nodiscard]] absl::Time true_time() const { return absl::FromUnixSeconds(1'800'000'000) + uptime; }

  WallClock clock;
  absl::Duration uptime = absl::Hours(1);
};

TEST_F(WallClockSteps, OneThatIsTakenBackHasNoEffect) {
  clock.remember(true_time());
  run(kNone);
  for (const absl::Duration step : {kFortyDays, -kFortyDays, absl::Seconds(11)}) {
    EXPECT_EQ(run(step, absl::Minutes(4)), kNone);
    EXPECT_EQ(clock.doubted_step(), step);
    EXPECT_EQ(run(kNone), kNone);
    EXPECT_EQ(clock.doubted_step(), kNone);
  }
}

TEST_F(WallClockSteps, ASmallOneIsFollowedAtOnce) {
  run(kNone);
  EXPECT_EQ(run(absl::Seconds(-1)), absl::Seconds(-1));
}

TEST_F(WallClockSteps, OneThatStandsIsFollowedAndSoAtOnceIsItsReturn) {
  run(kNone);
  EXPECT_EQ(run(kFortyDays, WallClock::kProbation), kFortyDays);
  EXPECT_EQ(run(kNone), kNone);
  EXPECT_EQ(run(kFortyDays), kNone);
}

TEST_F(WallClockSteps, AClockThatKeepsMovingIsNeverFollowed) {
  run(kNone);
  for (int step = 1; step < 9; ++step) EXPECT_EQ(run(step * kFortyDays, absl::Minutes(4)), kNone);
}

TEST_F(WallClockSteps, AWrongFirstReadingIsGivenUpAtOnce) {
  for (const absl::Duration error : {kFortyDays, -kFortyDays}) {
    clock = {};
    EXPECT_EQ(run(error), error);
    clock.remember(true_time() - absl::Minutes(1));
    EXPECT_EQ(run(kNone), kNone);
    EXPECT_EQ(run(error), kNone);
  }
}

TEST_F(WallClockSteps, AFirstReadingThatHasStoodIsLikeAnyOther) {
  clock.remember(true_time() - 2 * kFortyDays);
  run(kNone, WallClock::kProbation);
  EXPECT_EQ(run(-kFortyDays), kNone);
}

}  // namespace
}  // namespace allot
