#include "billing/ingest/set_aside.hpp"
#include "tests/unit/billing/fixture.hpp"

#include <absl/strings/str_replace.h>

namespace allot::billing {
namespace {

TEST_F(Billing, ARepeatGetsTheFirstResultInItsBatchLaterAndAfterARestart) {
  start(kAtOne);
  EXPECT_THAT(send({usage_event("a", "1"), usage_event("b", "2"), usage_event("b", "2")}),
              ElementsAre("accepted", "accepted", "duplicate"));
  const FactRef first = entries[1].fact;
  EXPECT_EQ(entries[2].fact, first);
  start();
  EXPECT_THAT(send({usage_event("a", "1"), usage_event("b", "2"), usage_event("c", "4")}),
              ElementsAre("duplicate", "duplicate", "accepted"));
  EXPECT_EQ(entries[1].fact, first);
  EXPECT_EQ(projection->read("acme", first.position).facts[first.index].id, "b");
  EXPECT_EQ(total(), "7.00");
}

TEST_F(Billing, AnIdBelongsToOneTenantAndSource) {
  start(kAtOne);
  EXPECT_THAT(send({usage_event("a", "1"), usage_event("a", "2", "2024-01-15T10:00:00Z", "", "other"),
                    absl::StrReplaceAll(usage_event("a", "4"), {{"gw", "gw2"}})}),
              testing::Each("accepted"));
  EXPECT_EQ(total(), "5.00");
}

TEST_F(Billing, OtherContentUnderAnIdIsQuarantinedOnceAndNotCounted) {
  start(kAtOne);
  send({usage_event("a", "1")});
  EXPECT_THAT(
      send({usage_event("a", "1.0", "2024-01-15T12:00:00+02:00", R"(,"unit":"token")"), usage_event("a", "9"),
            usage_event("a", "9"), usage_event("a", "1", "2024-01-15T10:00:00Z", R"(,"unit":"kilotoken")")}),
      ElementsAre("duplicate", "conflict", "conflict", "conflict"));
  EXPECT_EQ(total(), "1.00");
  const auto items = list_set_aside(*projection, {.kind = "conflict", .limit = 9}, [](auto) { return true; });
  ASSERT_EQ(items.size(), 2);
  EXPECT_EQ(items[0].text, usage_event("a", "9"));
  EXPECT_EQ(items[0].times, 2);
  EXPECT_THAT(entries[3].event.problem.message, HasSubstr("first sent with unit \"token\""));
}

TEST_F(Billing, ARepeatIsStillOneAfterItsMeterHasGone) {
  start(kAtOne);
  send({usage_event("a", "1")});
  start("[[meter]]\nname = 'other'");
  EXPECT_THAT(send({usage_event("a", "1"), usage_event("b", "1")}),
              ElementsAre("duplicate", "unknown_meter"));
  EXPECT_EQ(total(), "1.00");
}

TEST_F(Billing, BadEventsSpoilNeitherTheirBatchNorTheirIds) {
  start(kAtOne);
  EXPECT_THAT(send({usage_event("a", "5"), usage_event("b", "NaN"), usage_event("c", "Inf"),
                    usage_event("d", "7"), usage_event("e", "-1"), "\xff{"}),
              ElementsAre("accepted", "invalid_usage", "invalid_usage", "accepted", "invalid_usage",
                          "malformed_json"));
  EXPECT_EQ(total(), "12.00");
  EXPECT_THAT(send({usage_event("b", "1")}), ElementsAre("accepted"));
}

TEST_F(Billing, AnEventFromTheYear3000DoesNotMoveTheWatermark) {
  start(kAtOne);
  EXPECT_THAT(send({usage_event("a", "1"), usage_event("b", "1", "3000-01-01T00:00:00Z")}),
              ElementsAre("accepted", "time_out_of_range"));
  EXPECT_EQ(to_text(account().watermark()), "2024-01-14T10:00:00Z");
}

TEST_F(Billing, AFactHasItsMetersUnitAndVersionsUnlessItNamesDeclaredOnes) {
  start(kTokens +
        "schema_versions = ['2', '1']\n[[price]]\nmeter = 'tokens'\nversion = 'a'\nunit_price = 1\nfrom = "
        "2024-01-01");
  const auto with = [](const char* id, const char* data) {
    return usage_event(id, "1", "2024-01-15T10:00:00Z", data);
  };
  EXPECT_THAT(send({with("a", ""), with("b", R"(,"schema_version":1)"), with("c", R"(,"schema_version":"3")"),
                    with("d", R"(,"unit":"byte")"), with("e", R"(,"meter_version":"2")"),
                    usage_event("f", "1", "2023-12-31T23:59:59Z")}),
              ElementsAre("accepted", "accepted", "undeclared", "undeclared", "undeclared", "accepted"));
  const auto& facts = projection->read("acme", entries[0].fact.position).facts;
  EXPECT_EQ(fmt::format("{} {} {} {} {}", facts[0].unit, facts[0].schema_version, facts[0].meter_version,
                        facts[0].price_version, facts[1].schema_version),
            "token 2 1 a 1");
}

TEST_F(Billing, RefundsTogetherCannotPassTheOriginal) {
  start(kAtOne);
  EXPECT_THAT(send({usage_event("a", "10"), correction("r1", "a", "-4"), correction("r2", "a", "-7"),
                    correction("r3", "absent", "-1")}),
              ElementsAre("accepted", "accepted", "invalid_correction", "accepted"));
  start();
  EXPECT_THAT(send({correction("r4", "r1", "-5"), correction("r5", "a", "-2"), correction("r1", "a", "-4")}),
              ElementsAre("accepted", "invalid_correction", "duplicate"));
  EXPECT_EQ(total(), "1.00");
}

TEST_F(Billing, AnEventTakesAHundredCorrections) {
  start(kAtOne);
  Texts events{usage_event("a", "1")};
  for (int i = 0; i < 101; ++i) events.push_back(correction(std::to_string(i), "a", "1"));
  EXPECT_EQ(send(events).back(), "invalid_correction");
  EXPECT_EQ(total(), "101.00");
}

TEST_F(Billing, AnEventWhoseAppendFailedIsAcceptedWhenSentAgain) {
  start(kAtOne);
  disk.set_full(true);
  EXPECT_THAT(send({usage_event("a", "5"), usage_event("a", "5")}),
              ElementsAre("unavailable", "unavailable"));
  disk.set_full(false);
  EXPECT_THAT(send({usage_event("a", "5")}), ElementsAre("accepted"));
  EXPECT_EQ(total(), "5.00");
}

TEST_F(Billing, WhereverTheDiskFailsEachEventIsCountedAndChargedOnce) {
  using Fault = log::CrashableDisk::Fault;
  start(kMetered + "[[price]]\nmeter = 'tokens'\nversion = 'a'\nunit_price = 1");
  int sent = 0;
  std::map<std::string, int> second_answers;
  for (const Fault fault : {Fault::io_error, Fault::no_space, Fault::short_write, Fault::death}) {
    for (std::uint64_t round = 0; round < 24; ++round) {
      const Texts events{usage_event(std::to_string(sent++), "1.5")};
      const std::uint64_t doomed = disk.operations() + round % 3;
      disk.fail_operation(doomed, fault);
      const std::string first = send(events)[0];
      if (disk.operations() <= doomed)
        disk.fail_operation(doomed, Fault::short_write);  // which harms nothing
      if (fault == Fault::death) {
        disk.lose_power(round);
        start();
      }
      const std::string second = send(events)[0];
      ASSERT_TRUE(second == "duplicate" || (second == "accepted" && first == "unavailable"))
          << first << " then " << second;
      ++second_answers[fmt::format("{} {}", first, second)];
    }
  }
  EXPECT_GT(second_answers["unavailable accepted"], 0);
  EXPECT_GT(second_answers["unavailable duplicate"], 0);
  EXPECT_EQ(total(), "144.00");
  EXPECT_EQ(charged["q/acme"], 144);
}

TEST_F(Billing, ChargesThatTheQuotaLedgerLostAreMadeAgainAndFractionsCarry) {
  start(kMetered);
  send({usage_event("a", "2.6")});
  const auto before = std::pair(charged, charged_through);
  send({usage_event("b", "0.6"), usage_event("a", "2.6")});
  EXPECT_EQ(charged["q/acme"], 3);
  std::tie(charged, charged_through) = before;
  start();
  rebuild();
  EXPECT_EQ(charged["q/acme"], 3);
  send({usage_event("c", "0.8"), correction("r", "a", "-2")});
  EXPECT_EQ(charged["q/acme"], 2);
  EXPECT_THAT(send({usage_event("d", "1", "2024-01-15T10:00:00Z", "", "acme/search")}),
              ElementsAre("invalid_usage"));
}

TEST(IdentityIndex, FindsEveryHashAsItGrows) {
  IdentityIndex index;
  const auto hash = [](std::uint64_t n) { return IdentityHasher{1}.of_event("t", "s", std::to_string(n)); };
  for (std::uint64_t n = 1; n <= 60'000; ++n) index.add(n, std::array{hash(n)});
  for (std::uint64_t n = 1; n <= 60'000; ++n) ASSERT_EQ(index.candidates(hash(n)), std::vector{n});
  EXPECT_TRUE(index.candidates(hash(0)).empty());
}

}  // namespace
}  // namespace allot::billing
