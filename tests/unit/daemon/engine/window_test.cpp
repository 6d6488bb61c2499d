#include <malloc.h>

#include <filesystem>

#include "base/text/units.hpp"
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

// The times at which an exhausted quota had room again, looking each hour.
std::vector<std::string> resets_within(Rig& rig, const std::string& name, std::chrono::hours span) {
  std::vector<std::string> resets;
  rig.consume(name, 1);
  for (; span > 0h; span -= 1h) {
    rig.pass(1h);
    if (rig.consume(name, 1) == ResultCode::ok)
      resets.push_back(text::format_time(rig.wall_ms()).substr(0, 13));
  }
  return resets;
}

TEST(Window, ACommitAfterMidnightCountsInTheNewDayAlone) {
  for (const bool daemon_keeps_up : {true, false}) {
    Rig rig(quota("tokens", "limit = 100; window = 'day'"), "2028-01-10T23:59:59Z");
    rig.consume("tokens", 15);
    const Answer hold = rig.reserve("tokens", 80);
    daemon_keeps_up ? rig.pass(2s) : rig.skip(2s);
    ASSERT_EQ(rig.commit(hold, {30}), ResultCode::ok);
    rig.settle();
    EXPECT_EQ(rig.committed("tokens"), 30);
    EXPECT_EQ(rig.standing("tokens").available(), 70);
  }
}

TEST(Window, ACommitBeforeMidnightStaysInItsDayThoughTheDaemonWasDown) {
  Rig rig(quota("tokens", "limit = 100; window = 'day'"), "2028-01-10T23:59:59Z");
  const Answer late = rig.reserve("tokens", 7);
  rig.consume("tokens", 50);
  rig.skip(2s);
  rig.commit(late);
  rig.crash_and_restart();
  EXPECT_EQ(rig.committed("tokens"), 7);
}

TEST(Window, NobodyIsRefusedOrToldToWaitADayWhileTheDaemonIsTurningIt) {
  Rig rig(quota("a", "limit = 1; window = 'day'") + quota("b", "limit = 1; window = 'day'"),
          "2028-01-10T23:59:59.999Z");
  rig.consume("a", 1);
  rig.consume("b", 1);
  rig.skip(1ms);
  EXPECT_EQ(rig.consume("a", 1), ResultCode::ok);
  rig.consume("b", 1);
  rig.pass(24h - 1ms);
  rig.skip(1ms);
  rig.engine().windows.turn_if_ended(*rig.engine().context.ledger_state.find("b"),
                                     rig.engine().context.now.ms + 1);
  rig.engine().context.read_clock();
  rig.engine().quotas.publish(*rig.engine().context.ledger_state.find("b"));
  ASSERT_EQ(rig.committed("b"), 1);
  EXPECT_EQ(rig.consume("b", 1), ResultCode::ok);
  EXPECT_EQ(rig.reserve("b", 1).retry_after_us, 24 * 3600 * 1'000'000ULL);
}

TEST(Window, ATokyoMonthResetsAtThreeInTheAfternoonAndALeapFebruaryHasTwentyNineDays) {
  Rig rig(quota("m", "limit = 1; window = 'month'; time_zone = 'Asia/Tokyo'"), "2028-01-31T00:00:00Z");
  EXPECT_THAT(resets_within(rig, "m", 24h * 31), testing::ElementsAre("2028-01-31T15", "2028-02-29T15"));
}

TEST(Window, NewYorksShortAndLongDaysResetOnceEach) {
  const std::string config = quota("d", "limit = 1; window = 'day'; time_zone = 'America/New_York'");
  Rig spring(config, "2028-03-11T12:00:00Z");
  EXPECT_THAT(resets_within(spring, "d", 48h), testing::ElementsAre("2028-03-12T05", "2028-03-13T04"));
  Rig autumn(config, "2028-11-04T12:00:00Z");
  EXPECT_THAT(resets_within(autumn, "d", 48h), testing::ElementsAre("2028-11-05T04", "2028-11-06T05"));
}

TEST(Window, SurvivesARestartWithinItAndTurnsDuringDowntime) {
  Rig rig(quota("tokens", "limit = 100; window = '90s'"));
  rig.consume("tokens", 100);
  rig.stop_and_start(80s);
  EXPECT_EQ(rig.reserve("tokens", 1).retry_after_us, 10'000'000);
  rig.stop_and_start(1000s);
  EXPECT_EQ(rig.committed("tokens"), 0);
}

TEST(Window, LevelsTurnOnTheirOwnBoundaries) {
  Rig rig(quota("t", "limit = 100; window = 'hour'") + quota("t/*", "limit = 60; window = 'minute'"));
  rig.consume("t/a", 60);
  rig.pass(1min);
  EXPECT_EQ(rig.committed("t/a"), 0);
  EXPECT_EQ(rig.reserve("t/a", 60).retry_after_us, 59 * 60 * 1'000'000ULL);
}

TEST(ClockStep, ChangesNeitherATtlNorARefill) {
  for (const std::chrono::hours step : {1h, -1h}) {
    Rig rig(quota("jobs", "limit = 1") + quota("api", "rate = '10/10s'"));
    rig.reserve("jobs", 1, {.ttl = 5s});
    rig.consume("api", 10);
    rig.step_wall_clock(step);
    rig.pass(4s);
    EXPECT_EQ(rig.standing("jobs").reserved, 1);
    EXPECT_EQ(rig.standing("api").available(), 4);
    rig.pass(1s);
    EXPECT_EQ(rig.standing("jobs").reserved, 0);
  }
}

TEST(ClockStep, NeverReopensAFinishedWindow) {
  Rig rig(quota("tokens", "limit = 10; window = 'day'"), "2028-01-10T23:30:00Z");
  rig.consume("tokens", 10);
  rig.settle();
  rig.step_wall_clock(1h);
  rig.pass(10ms);
  ASSERT_EQ(rig.consume("tokens", 10), ResultCode::ok);
  rig.step_wall_clock(-1h);
  rig.pass(10ms);
  rig.stop_and_start(1s);
  rig.pass(1h);
  EXPECT_EQ(rig.consume("tokens", 1), ResultCode::over_limit);
  rig.pass(24h);
  EXPECT_EQ(rig.consume("tokens", 1), ResultCode::ok);
}

TEST(ClockStep, AWindowLeftInTheFutureComesBackWithItsUsage) {
  for (const bool while_down : {false, true}) {
    Rig rig(quota("tokens", "limit = 10; window = 'day'"), "2028-01-10T12:00:00Z");
    rig.step_wall_clock(40 * 24h);
    rig.pass(10ms);
    ASSERT_EQ(rig.consume("tokens", 10), ResultCode::ok);
    rig.settle();
    rig.step_wall_clock(-40 * 24h);
    if (while_down) rig.stop_and_start(1s);
    rig.pass(11h);
    EXPECT_EQ(rig.consume("tokens", 1), ResultCode::over_limit);
    rig.pass(1h);
    EXPECT_EQ(rig.consume("tokens", 10), ResultCode::ok);
  }
}

TEST(ClockStep, ABootWithTheClockYearsBehindReopensNothing) {
  Rig rig(quota("tokens", "limit = 10; window = 'day'"), "2028-01-10T12:00:00Z");
  rig.consume("tokens", 10);
  rig.settle();
  rig.step_wall_clock(-3650 * 24h);
  rig.stop_and_start(1s);
  rig.pass(1min);
  rig.step_wall_clock(3650 * 24h);
  rig.pass(10min);
  EXPECT_EQ(rig.consume("tokens", 1), ResultCode::over_limit);
}

TEST(Window, TwoHundredThousandKeysCrossMidnightAndMemoryStaysFlat) {
  constexpr unsigned kKeys = 200'000;
  std::string folder = std::filesystem::temp_directory_path() / "allot-XXXXXX";
  const std::unique_ptr<char, void (*)(char*)> removed(mkdtemp(folder.data()),
                                                       [](char* path) { std::filesystem::remove_all(path); });
  const log::OpenedDisk disk = log::open_disk(log::IoChoice::pwrite);
  Rig rig(quota("k/*", "limit = 5; window = 'day'") +
              "[segment]\nmax_quotas = 200_001\nmax_threads = 8\n[templates]\nevict_after = '7d'\n",
          "2028-01-10T12:00:00Z", disk.disk.get(), folder + "/ledger");
  const auto name = [](unsigned key) { return "k/" + std::to_string(key); };
  for (unsigned key = 0; key < kKeys; ++key) rig.engine().registry.open(name(key));
  rig.settle();
  const auto heap_after_a_day = [&] {
    unsigned granted = 0;
    for (unsigned key = 0; key < kKeys; ++key) granted += rig.consume(name(key), 5) == ResultCode::ok ? 1 : 0;
    EXPECT_EQ(granted, kKeys);
    rig.pass(24h);
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const std::size_t first = heap_after_a_day();
  EXPECT_LE(heap_after_a_day(), first + 8 * kKeys);
  EXPECT_EQ(rig.engine().context.ledger_state.open_quotas(), kKeys + 1);
}

}  // namespace
}  // namespace allot::engine
