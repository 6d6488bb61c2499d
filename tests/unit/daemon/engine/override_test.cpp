#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

std::uint64_t ms_from_now(Rig& rig, std::chrono::milliseconds span) {
  return rig.engine().context.now.ms + span.count();
}

TEST(Override, OutlastsReloadsAndRestartsUntilItExpires) {
  Rig rig(quota("q", "limit = 10"));
  rig.engine().adjustments.set_limit({.name = "q", .limit = 50, .until_ms = ms_from_now(rig, 1min)});
  rig.reload(quota("q", "limit = 20"));
  rig.stop_and_start(59s);
  EXPECT_EQ(rig.standing("q").limit, 50);
  rig.pass(1s);
  EXPECT_EQ(rig.standing("q").limit, 20);
}

TEST(Override, ThatEndsGivesWayToTheOneThatOutlastsIt) {
  Rig rig(quota("q", "limit = 10"));
  rig.engine().adjustments.set_limit({.name = "q", .limit = 50});
  rig.engine().adjustments.set_limit({.name = "q", .limit = 200, .until_ms = ms_from_now(rig, 2h)});
  rig.engine().adjustments.set_limit({.name = "q", .limit = 500, .until_ms = ms_from_now(rig, 1h)});
  for (const std::uint64_t limit : {500, 200, 50, 50}) {
    rig.settle();
    EXPECT_EQ(rig.standing("q").limit, limit);
    rig.stop_and_start(1h);
  }
  rig.engine().adjustments.set_limit({.name = "q", .limit = 500, .until_ms = ms_from_now(rig, 1h)});
  rig.engine().adjustments.set_limit({.name = "q"});
  rig.pass(2h);
  EXPECT_EQ(rig.standing("q").limit, 10);
}

TEST(Override, SetsOneQuotasRateAndALaterBurstKeepsIt) {
  Rig rig(quota("api/*", "rate = '10/min'"));
  rig.engine().adjustments.set_limits(
      std::array{Adjustments::LimitChange{{.name = "api/a", .limit = 600}, {1, 100}}});
  ASSERT_EQ(rig.consume("api/a", 600), ResultCode::ok);
  EXPECT_EQ(rig.reserve("api/a", 1).retry_after_us, 100'000);
  EXPECT_EQ(rig.standing("api/b").limit, 10);
  rig.engine().adjustments.set_limit({.name = "api/a", .limit = 700, .until_ms = ms_from_now(rig, 20s)});
  rig.stop_and_start(10s);
  EXPECT_EQ(rig.standing("api/a").available(), 200);
  rig.pass(10s);
  EXPECT_EQ(rig.standing("api/a").available(), 200);
  rig.engine().adjustments.set_limit({.name = "api/a"});
  rig.pass(1min);
  EXPECT_EQ(rig.committed("api/a"), 390);
}

TEST(Override, OfARateDoesNotLimitTheCapacityThatItBecomes) {
  Rig rig(quota("q", "rate = '10/s'"));
  rig.engine().adjustments.set_limits(
      std::array{Adjustments::LimitChange{{.name = "q", .limit = 200}, {1, 5}}});
  rig.reload(quota("q", "limit = 1_000_000"));
  EXPECT_EQ(rig.standing("q").limit, 1'000'000);
}

}  // namespace
}  // namespace allot::engine
