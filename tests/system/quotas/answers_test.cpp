// What a refusal, a grant and a query tell their caller.
#include "bench/harness/client.hpp"
#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Ge;
using testing::Le;
using testing::Optional;

class Answers : public testing::Test {
 protected:
  static Time now() { return std::chrono::floor<Time::duration>(std::chrono::system_clock::now()); }
  // The daemon's reading of the wall clock is a little off ours.
  static auto is_between(Time first, Time last) { return Optional(AllOf(Ge(first - 1s), Le(last + 1s))); }

  const Daemon daemon{R"(quota = [
    {name = "monthly", limit = 100, window = "month"},
    {name = "weekly", limit = 100, window = "week", anchor = "2025-04-06"},
    {name = "contract", limit = 100, window = "month", anchor = "2025-04-17"},
    {name = "yearly", limit = 100, window = "year"},
    {name = "api", rate = "10/d"},
    {name = "org", limit = 100},
    {name = "org/a", limit = 100},
    {name = "billed", limit = "1T", overrun = "charge"},
  ])"};
  const Client client = connect_to(daemon);
  const Quota monthly = client.quota("monthly");
  const Quota api = client.quota("api");
  const Quota org = client.quota("org");
  const Quota billed = client.quota("billed");
};

TEST_F(Answers, ALimitThatIsFullOfHoldsSaysToRetryByTheirDeadlines) {
  const Hold first = client.reserve(monthly, 60, {.ttl = 2min}).value();
  const Hold second = client.reserve(monthly, 40, {.ttl = 2min}).value();
  EXPECT_THAT(client.reserve(monthly, 1).error().retry_after, Optional(Le(2min + 1s)));
}

TEST_F(Answers, NoRetryTimeIsGivenIfOneNameWouldStillRefuse) {
  ASSERT_TRUE(client.consume(api, 10));
  EXPECT_TRUE(client.reserve({{api, 1}, {org, 1}}).error().retry_after);
  ASSERT_TRUE(client.consume(org, 100));
  EXPECT_FALSE(client.reserve({{api, 1}, {org, 1}}).error().retry_after);
  EXPECT_FALSE(client.reserve({{org, 1}, {api, 1}}).error().retry_after);
}

TEST_F(Answers, AHoldAndARefusalGiveEachNamesLimitWhatRemainsAndWhenItResets) {
  const Time before = now();
  const Hold hold = client.reserve({{monthly, 30}, {api, 5}, {org, 1}}, {.ttl = 1h}).value();
  const auto refused = client.reserve({{monthly, 30}, {api, 6}, {org, 1}});
  ASSERT_EQ(refused.status(), Status::exhausted);
  for (const Limits& limits : {hold.limits(), refused.error().limits}) {
    ASSERT_EQ(limits.size(), 3);
    EXPECT_THAT(limits[0], testing::FieldsAre(100, 70, client.query(monthly)->resets_at));
    EXPECT_THAT(limits[1], testing::FieldsAre(10, 5, is_between(before + 12h, now() + 12h)));
    EXPECT_THAT(limits[2], testing::FieldsAre(100, 99, std::nullopt));
  }
  EXPECT_THAT(client.query(api)->resets_at, is_between(before + 12h, now() + 12h));
}

TEST_F(Answers, AWindowResetsOnItsAnchor) {
  using namespace std::chrono;
  const auto resets_on = [&](const char* name) {
    return floor<days>(client.query(client.quota(name)).value().resets_at.value());
  };
  EXPECT_EQ(weekday(resets_on("weekly")), Sunday);
  EXPECT_EQ(year_month_day(resets_on("contract")).day(), 17d);
  const year_month_day new_year(resets_on("yearly"));
  EXPECT_EQ(new_year.month() / new_year.day(), January / 1);
}

TEST_F(Answers, APoolFreesOnlyWhatIsItsOwn) {
  ASSERT_TRUE(client.consume(client.quota("org/a"), 80));
  ASSERT_TRUE(client.consume(org, 15));
  EXPECT_EQ(client.free(org, 16).status(), Status::exceeds_usage);
  EXPECT_EQ(client.free(org, 15).value().available, 20);
}

TEST_F(Answers, ALateCommitThatIsChargedSaysSo) {
  Hold charged = client.reserve(billed, 5, {.ttl = 1ms}).value();
  Hold refused = client.reserve(org, 5, {.ttl = 1ms}).value();
  ASSERT_TRUE(eventually([&] { return client.query(billed)->reserved + client.query(org)->reserved == 0; }));
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Outcome outcome = charged.commit(3);
    EXPECT_EQ(outcome.status(), Status::ok);
    EXPECT_TRUE(outcome.charged());
  }
  EXPECT_EQ(refused.commit(3).status(), Status::expired);
  EXPECT_FALSE(client.reserve(billed, 1)->commit().charged());
  EXPECT_TRUE(eventually([&] { return client.query(billed)->committed == 4; }));
}

TEST_F(Answers, ACounterThatChargesTookPastItsRangeGrantsNothingOnceHoldsAreReleased) {
  Hold standing = client.reserve(billed, 900'000'000'000, {.ttl = 1h}).value();
  std::array late{client.reserve(billed, 1, {.ttl = 1ms}).value(),
                  client.reserve(billed, 1, {.ttl = 1ms}).value()};
  ASSERT_TRUE(eventually([&] { return client.query(billed)->reserved == 900'000'000'000; }));
  for (Hold& hold : late) ASSERT_TRUE(hold.commit(kMaxAmount).charged());
  ASSERT_TRUE(standing.release());
  EXPECT_EQ(client.reserve(billed, 1).status(), Status::exhausted);
  EXPECT_TRUE(eventually([&] { return client.query(billed)->committed == kMaxAmount; }, 20s));
  // The ledger still has more than a counter can show.
  ASSERT_TRUE(client.free(billed, kMaxAmount));
  EXPECT_EQ(client.reserve(billed, 1).status(), Status::exhausted);
}

TEST_F(Answers, AKeyWhoseHoldWasGivenUpIsNoGrantUnlessTheCallerAsksAgain) {
  ASSERT_TRUE(client.reserve(org, 5, {.key = "released"})->release());
  client.reserve(org, 5, {.ttl = 1ms, .key = "expired"})->detach();
  ASSERT_TRUE(eventually([&] { return client.query(org)->reserved == 0; }));
  for (const auto& [key, status] :
       {std::pair{"released", Status::already_released}, {"expired", Status::expired}}) {
    EXPECT_EQ(client.reserve(org, 5, {.key = key}).status(), status);
    Hold again = client.reserve(org, 5, {.key = key, .reserve_again = true}).value();
    EXPECT_FALSE(again.replayed());
    EXPECT_TRUE(again.commit());
    EXPECT_EQ(client.reserve(org, 5, {.key = key, .reserve_again = true}).value().id(), again.id());
  }
  EXPECT_EQ(client.query(org)->committed, 10);
}

}  // namespace
}  // namespace allot::harness
