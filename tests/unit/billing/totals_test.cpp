// Totals that are kept in memory price a period as its rows would.
#include "tests/unit/billing/fixture.hpp"

#include <absl/strings/str_replace.h>

namespace allot::billing {
namespace {

const std::string kByModel = kTokens + "dimensions = ['model', 'user']\n" + price("a", "unit_price = '1'") +
                             price("a", "where = {model = 'large'}\nunit_price = '10'");

class UsageTotalsTest : public BillingIn2025 {
 protected:
  // Two events of one unit in each hour from 1 April on, at ten past and at ten to.
  void use_hours(int hours, std::string_view model, bool has_users = false) {
    Texts events;
    for (int each = 0; each < 2 * hours; ++each, ++sent_) {
      const absl::Time time = absl::FromCivil(absl::CivilHour(2025, 4, 1, each / 2), absl::UTCTimeZone()) +
                              absl::Minutes(each % 2 == 0 ? 10 : 50);
      events.push_back(
          usage_event(std::to_string(sent_), "1", to_text(time),
                      fmt::format(R"(,"model":"{}","user":"{}")", model, has_users ? sent_ : 0)));
    }
    EXPECT_THAT(send(events), testing::Each("accepted"));
  }

  std::size_t totals() {
    std::size_t count = 0;
    account().usage().each_total(month("2025-04"), absl::InfiniteFuture(), [&](const UsageRow&) { ++count; });
    return count;
  }

  void change_prices(const std::string& toml) {
    catalog = config::parse(toml, "test.toml").metering.catalog;
    PriceRecorder(*projection).record(*catalog, now);
  }

 private:
  int sent_ = 0;
};

TEST_F(UsageTotalsTest, AreKeptAndFollowNewFacts) {
  start(kByModel);
  use_hours(240, "large");
  EXPECT_EQ(total("2025-04"), "4800.00");
  use_hours(300, "small");
  send({correction("less", "0", "-1")});
  EXPECT_EQ(total("2025-04"), "5390.00");
  EXPECT_EQ(totals(), 2);
  projection->db().run("DELETE FROM usage");
  EXPECT_EQ(totals(), 2);
  projection->rebuild();
  EXPECT_EQ(total("2025-04"), "5390.00");
}

TEST_F(UsageTotalsTest, DoNotGrowWithValuesThatNoPriceNames) {
  start(kByModel);
  use_hours(240, "large", true);
  use_hours(240, "small", true);
  EXPECT_EQ(totals(), 960);
  use_hours(240, "small", true);
  EXPECT_EQ(totals(), 2);
  use_hours(240, "large", true);
  EXPECT_EQ(totals(), 2);
  EXPECT_EQ(total("2025-04"), "10560.00");
  change_prices(kByModel + price("a", "where = {model = 'small', user = '500'}\nunit_price = '100'"));
  EXPECT_EQ(total("2025-04"), "10659.00");
}

TEST_F(UsageTotalsTest, ArePartedByAPriceThatIsBackdatedIntoAnHour) {
  start(kByModel);
  use_hours(240, "small");
  EXPECT_EQ(total("2025-04"), "480.00");
  change_prices(kByModel + price("b", "unit_price = '2'", "2025-04-06T00:30:00Z"));
  EXPECT_EQ(total("2025-04"), "719.00");
  EXPECT_EQ(totals(), 3);
}

TEST_F(UsageTotalsTest, KeepAllValuesOfAnHourThatAPriceParts) {
  start(kByModel);
  use_hours(600, "small", true);
  change_prices(kByModel + price("b", "unit_price = '2'", "2025-04-06T00:30:00Z"));
  EXPECT_EQ(Invoice{.lines = account().usage_in(month("2025-04"), 2, true)}.total(), 241 + 2 * 959);
}

TEST_F(UsageTotalsTest, AreKeptBesideAMeterThatHasNone) {
  start(kByModel +
        "[[meter]]\nname = 'peak'\naggregation = 'max'\n"
        "[[price]]\nmeter = 'peak'\nversion = 'a'\nunit_price = '1'\n");
  use_hours(240, "small");
  const auto peak_on = [](std::string_view day, std::string_view level) {
    return absl::StrReplaceAll(used_on(day, level), {{"tokens", "peak"}});
  };
  EXPECT_EQ(total("2025-04"), "480.00");
  send({peak_on("04-02", "7"), peak_on("04-03", "5")});
  EXPECT_EQ(total("2025-04"), "487.00");
  projection->forget_totals("acme");
  EXPECT_EQ(total("2025-04"), "487.00");
}

TEST_F(UsageTotalsTest, LeaveOutTheHoursAfterACut) {
  start(kByModel);
  use_hours(240, "small");
  TenantAccount acme = account();
  RatingTerms terms = acme.terms_of(month("2025-04"));
  for (const int hours : {240, 7, 100, 7}) {
    terms.before = acme.calendar().start(terms.period) + absl::Hours(hours);
    EXPECT_EQ(Invoice{.lines = rate_period(acme.usage(), terms)}.total(), 2 * hours);
  }
}

TEST_F(UsageTotalsTest, FollowANewAnchorDay) {
  start(kByModel);
  use_hours(240, "small");
  EXPECT_EQ(total("2025-04"), "480.00");
  projection->set_anchor_day("acme", 4);
  UsageTally left;
  projection->each_total("acme", month("2025-04"), absl::InfiniteFuture(),
                         [&](const UsageRow& row) { left += row.tally; });
  EXPECT_EQ(left.facts, 336);
}

}  // namespace
}  // namespace allot::billing
