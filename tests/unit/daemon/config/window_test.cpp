#include "base/text/units.hpp"
#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

namespace allot::config {
namespace {

Window window_in(const std::string& window, const std::string& zone) {
  const std::string text = "quota = [{name='q', limit=1, window='" + window + "', time_zone='" + zone + "'}]";
  return parse(text, "a.toml").rule_for("q")->window.value();
}

std::string end_of(const Window& window, const char* time) {
  return text::format_time(window.end_after(text::parse_time(time))).substr(0, 16);
}

// The lengths of `count` windows in a row, from the first boundary after `time`.
std::vector<std::int64_t> minutes_from(const Window& window, const char* time, int count) {
  std::vector<std::int64_t> lengths;
  for (std::int64_t start = window.end_after(text::parse_time(time)); count > 0; --count) {
    const std::int64_t end = window.end_after(start);
    for (std::int64_t inside = end - 1; inside > start; inside -= 600'000)
      EXPECT_EQ(window.end_after(inside), end);
    lengths.push_back((end - start) / 60'000);
    start = end;
  }
  return lengths;
}

TEST(Window, TokyosMonthResetsAtThreeInTheAfternoonUtc) {
  EXPECT_EQ(end_of(window_in("month", "Asia/Tokyo"), "2028-01-31T14:59:59.999Z"), "2028-01-31T15:00");
  EXPECT_EQ(end_of(window_in("month", "Asia/Tokyo"), "2028-01-31T15:00:00Z"), "2028-02-29T15:00");
}

Window anchored(const std::string& window, const std::string& anchor, const std::string& zone = "UTC") {
  return parse("quota = [{name='q', limit=1, window='" + window + "', anchor=" + anchor + ", time_zone='" +
                   zone + "'}]",
               "a.toml")
      .rule_for("q")
      ->window.value();
}

TEST(Window, StartsOnItsAnchorsWeekdayDayOfTheMonthOrDayOfTheYear) {
  const char* const now = "2025-04-17T00:00:00Z";
  EXPECT_EQ(end_of(anchored("week", "'2024-03-17'"), now), "2025-04-20T00:00");
  EXPECT_EQ(end_of(anchored("month", "'2024-03-17'"), now), "2025-05-17T00:00");
  EXPECT_EQ(end_of(anchored("month", "2030-03-17", "America/New_York"), now), "2025-04-17T04:00");
  EXPECT_EQ(end_of(anchored("year", "'2024-03-17'"), now), "2026-03-17T00:00");
  EXPECT_EQ(end_of(window_in("year", "UTC"), now), "2026-01-01T00:00");
  EXPECT_EQ(anchored("week", "'2024-03-18'"), window_in("week", "UTC"));
  EXPECT_EQ(anchored("week", "'2024-03-17'").describe(), "week from Sunday (UTC)");
  EXPECT_EQ(anchored("year", "'2024-03-17'").describe(), "year from 17 March (UTC)");
}

TEST(Window, AMonthThatLacksTheAnchorsDayUsesItsLast) {
  EXPECT_THAT(minutes_from(anchored("month", "'2024-01-31'"), "2025-01-01", 3),
              testing::ElementsAre(28 * 1440, 31 * 1440, 30 * 1440));
  EXPECT_EQ(end_of(anchored("year", "'2024-02-29'"), "2025-01-01"), "2025-02-28T00:00");
  EXPECT_EQ(end_of(anchored("year", "'2024-02-29'"), "2027-02-28"), "2028-02-29T00:00");
}

TEST(Window, AnAnchorMustBeADateAndHaveAWeekMonthOrYear) {
  for (const char* anchor : {"'2025-02-30'", "'Sunday'", "17", "'2024-03-17T10:00:00'"})
    EXPECT_THAT([&] { anchored("month", anchor); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr("must be a date")));
  for (const char* window : {"day", "30d", "none"})
    EXPECT_THAT([&] { anchored(window, "2024-03-17"); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr("anchor does not apply")));
}

TEST(Window, StartsWhereTheOneBeforeItEnded) {
  for (const char* unit : {"minute", "hour", "day", "week", "month", "year"}) {
    const Window window = window_in(unit, "Australia/Lord_Howe");
    std::int64_t start = window.end_after(text::parse_time("2025-04-05T10:00:00Z"));
    for (int count = 0; count < 14; ++count) {
      const std::int64_t end = window.end_after(start);
      EXPECT_EQ(window.start_of(start), start) << unit;
      EXPECT_EQ(window.start_of(end - 1), start) << unit;
      start = end;
    }
  }
}

TEST(Window, February2028Has29Days) {
  EXPECT_THAT(minutes_from(window_in("month", "UTC"), "2028-01-15", 1), testing::ElementsAre(29 * 1440));
}

TEST(Window, ShortAndLongDaysResetOnce) {
  const Window day = window_in("day", "America/New_York");
  EXPECT_THAT(minutes_from(day, "2024-03-09", 3), testing::ElementsAre(1440, 1380, 1440));
  EXPECT_THAT(minutes_from(day, "2024-11-02", 3), testing::ElementsAre(1440, 1500, 1440));
}

TEST(Window, ASkippedOrRepeatedMidnightResetsOnce) {
  const Window day = window_in("day", "America/Havana");
  EXPECT_THAT(minutes_from(day, "2024-03-09", 3), testing::ElementsAre(1440, 1380, 1440));
  EXPECT_THAT(minutes_from(day, "2024-11-02", 3), testing::ElementsAre(1440, 1500, 1440));
  EXPECT_THAT(minutes_from(window_in("day", "America/St_Johns"), "2010-11-06", 2),
              testing::ElementsAre(1440, 1500));
}

TEST(Window, HoursStayAnHourLongAcrossDaylightSaving) {
  EXPECT_THAT(minutes_from(window_in("hour", "America/New_York"), "2024-03-10", 12), testing::Each(60));
  EXPECT_THAT(minutes_from(window_in("hour", "America/New_York"), "2024-11-03", 12), testing::Each(60));
}

TEST(Window, HoursFollowTheLocalClock) {
  EXPECT_EQ(end_of(window_in("hour", "Asia/Kolkata"), "2024-01-01T00:00:00Z"), "2024-01-01T00:30");
}

TEST(Window, WeeksStartOnMonday) {
  EXPECT_EQ(end_of(window_in("week", "UTC"), "2024-09-01T23:59:59Z"), "2024-09-02T00:00");
  EXPECT_EQ(end_of(window_in("week", "UTC"), "2024-09-02T00:00:00Z"), "2024-09-09T00:00");
}

TEST(Window, FixedOnesAreAlignedToTheEpoch) {
  EXPECT_EQ(window_in("7s", "UTC").end_after(14'000), 21'000);
  EXPECT_EQ(window_in("7s", "UTC").end_after(-1), 0);
}

}  // namespace
}  // namespace allot::config
