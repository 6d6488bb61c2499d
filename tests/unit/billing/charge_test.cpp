#include "tests/unit/billing/fixture.hpp"

namespace allot::billing {
namespace {

std::int64_t unix_ms(std::string_view time) { return absl::ToUnixMillis(parse_timestamp(time).value()); }

std::string metered_under(std::string_view quotas, std::string_view more = "") {
  return fmt::format("quota = [{}]\n{}quota = 'q/{{tenant}}'\n{}", quotas, kTokens, more);
}

const std::string kInNewYork = "[[contract]]\ntenant = 'acme'\ntime_zone = 'America/New_York'\n";

TEST_F(Billing, AnEventAndItsRefundCountAtEachLevelInTheWindowOfTheEventsTime) {
  now = parse_timestamp("2025-04-16T12:00:00Z").value();
  start(
      metered_under("{name = 'q', limit = 1, window = 'month'}, {name = 'q/*', limit = 1, window = 'day'}"));
  send(
      {used_on("03-31", "1000"), used_on("04-15", "100.5"), used_on("04-16", "10.5"), used_on("04-17", "2")});
  start();
  send({correction("r1", "03-31", "-1000"), correction("r2", "04-15", "-50"),
        correction("r3", "04-16", "-3.5")});
  const std::map<QuotaWindow, std::int64_t> expected{{{unix_ms("2025-05-01T00:00:00Z"), "q"}, 59},
                                                     {{unix_ms("2025-04-17T00:00:00Z"), "q/acme"}, 7},
                                                     {{unix_ms("2025-04-18T00:00:00Z"), "q/acme"}, 2}};
  EXPECT_EQ(charged_by_window, expected);
}

TEST_F(Billing, ABackfillDoesNotEmptyABucket) {
  start(metered_under("{name = 'q/*', rate = '100/h'}"));
  send({usage_event("old", "50", to_text(now - absl::Minutes(61))),
        usage_event("new", "7", to_text(now - absl::Minutes(59)))});
  EXPECT_EQ(charged["q/acme"], 7);
}

TEST(TenantRules, AWindowTurnsOnTheTenantsClockUnlessItNamesAZoneOrIsShared) {
  const config::Config config = config::parse(
      metered_under("{name = 'q', limit = 9, window = 'month'}, {name = 'q/*', limit = 9, window = 'month'},"
                    "{name = 'q/*/kept', limit = 9, window = 'month', guarantee = 1},"
                    "{name = 'q/*/utc', limit = 9, window = 'day', time_zone = 'UTC'},"
                    "{name = 'q/big', guarantee = 5}, {name = 'other/*', limit = 9, window = 'month'}",
                    kInNewYork + "[billing]\ntime_zone = 'Asia/Tokyo'"),
      "t");
  Texts zones;
  for (const char* name :
       {"q/acme", "q/acme/kept", "q/else", "q", "q/acme/utc", "q/big", "q/big/kept", "other/acme"})
    zones.push_back(config.rule_for(name)->window->zone.name());
  EXPECT_THAT(zones, ElementsAre("America/New_York", "America/New_York", "Asia/Tokyo", "UTC", "UTC", "UTC",
                                 "UTC", "UTC"));
  EXPECT_EQ(config.rule_for("q/else"), config.rule_for("q/another"));
}

TEST(TenantRules, OverrunsAreChargedWhereAMeterBillsUnlessTheConfigSaysOtherwise) {
  const config::Config config = config::parse(
      metered_under("{name = 'q', limit = 9}, {name = '*/*', limit = 9}, {name = 'q/*/*', limit = 9},"
                    "{name = 'q/strict', overrun = 'refuse'}"),
      "t");
  EXPECT_EQ(config.rule_for("q/acme")->charge_overrun, true);
  EXPECT_EQ(config.rule_for("q/acme/search")->charge_overrun, true);
  EXPECT_EQ(config.rule_for("q/strict")->charge_overrun, false);
  for (const char* name : {"q", "other/acme", "q/strict/search"})
    EXPECT_EQ(config.rule_for(name)->charge_overrun, std::nullopt) << name;
}

}  // namespace
}  // namespace allot::billing
