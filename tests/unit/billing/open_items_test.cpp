#include "tests/unit/billing/fixture.hpp"

namespace allot::billing {
namespace {

class Corrections : public Billing {};

TEST_F(Corrections, OneThatComesFirstIsListedUntilItsOriginalComesAfterARestart) {
  start(kAtOne);
  EXPECT_THAT(send({correction("r", "a", "-4"), correction("of r", "r", "-1")}),
              ElementsAre("accepted", "accepted"));
  start();
  EXPECT_THAT(send({correction("r", "a", "-4")}), ElementsAre("duplicate"));
  rebuild();
  EXPECT_THAT(states_of_letters(), ElementsAre("waiting", "waiting"));
  EXPECT_THAT(send({correction("r", "a", "-5"), usage_event("r", "1")}), ElementsAre("conflict", "conflict"));
  send({usage_event("a", "10", "2024-01-15T10:00:00Z", "", "other")});
  EXPECT_THAT(states_of_letters(), ElementsAre("waiting", "waiting"));

  send({usage_event("a", "10")});
  EXPECT_EQ(total(), "5.00");
  EXPECT_THAT(states_of_letters(true), ElementsAre("applied", "applied"));
  EXPECT_THAT(send({correction("r", "a", "-4")}), ElementsAre("duplicate"));
}

TEST_F(Corrections, ARefundThatIsTooLargeIsADeadLetterUntilItsEventRises) {
  start(kAtOne);
  send({correction("r", "a", "-12")});
  send({usage_event("a", "10")});
  EXPECT_EQ(total(), "10.00");
  EXPECT_THAT(states_of_letters(true), ElementsAre("refused", "open"));
  start();
  send({correction("up", "a", "5")});
  EXPECT_EQ(total(), "3.00");
  EXPECT_THAT(states_of_letters(), ElementsAre());
}

TEST_F(Corrections, ARefundThatWasMendedUnderItsIdIsNotAppliedAsWell) {
  start(kAtOne);
  send({usage_event("a", "10"), correction("r", "a", "-12"), correction("r", "a", "-2"),
        correction("up", "a", "50")});
  EXPECT_EQ(total(), "58.00");
}

TEST_F(Corrections, OneThatIsDiscardedIsNeverAppliedAndOneThatIsAppliedStaysSo) {
  start(kAtOne);
  send({correction("r1", "a", "-1"), correction("r2", "a", "-2")});
  const std::vector<SetAside> waiting = letters();
  discard(waiting.at(0));
  send({usage_event("a", "10")});
  discard(waiting.at(1));
  start();
  send({});
  EXPECT_EQ(total(), "8.00");
  EXPECT_THAT(states_of_letters(true), ElementsAre("discarded", "applied"));
}

TEST_F(Corrections, WhereverTheDiskFailsAWaitingOneIsAppliedOnce) {
  using Fault = log::CrashableDisk::Fault;
  start(kAtOne);
  int sent = 0;
  int failures = 0;
  for (const Fault fault : {Fault::io_error, Fault::no_space, Fault::death}) {
    for (std::uint64_t round = 0; round < 24; ++round) {
      const std::string id = std::to_string(sent++);
      // Large, so that a power cut can fall between the original and the note that it is applied.
      const std::string padding = fmt::format(R"(,"note":"{}")", std::string(5000, 'x'));
      const Texts events{correction("r" + id, id, "-2"),
                         usage_event(id, "3", "2024-01-15T10:00:00Z", padding)};
      const std::uint64_t doomed = disk.operations() + round % 4;
      disk.fail_operation(doomed, fault);
      for (const std::string& event : events) {
        while (send({event})[0] == "unavailable") {
          ++failures;
          if (fault != Fault::death) continue;
          disk.lose_power(round);
          start();
        }
      }
      ASSERT_GT(disk.operations(), doomed);
    }
  }
  EXPECT_GT(failures, 24);
  EXPECT_EQ(total(), "72.00");
  EXPECT_THAT(states_of_letters(), ElementsAre());
}

TEST_F(Billing, TheSameJunkSentAgainAndAgainStopsTakingRoom) {
  start(kAtOne);
  const Texts junk(1000, "0");
  send(junk);
  const Position size = fact_log->durable();
  EXPECT_LT(size, 8000);
  start();
  EXPECT_EQ(send(junk).back(), "malformed_json");
  EXPECT_EQ(entries.back().set_aside, letters().at(0).id);
  EXPECT_EQ(fact_log->durable(), size);
}

TEST_F(Billing, AProducersDeadLettersAreBoundedUntilSomeAreResolvedAndCrowdOutNoOthers) {
  start(kAtOne);
  const auto is_kept = [&](int number, const char* actor = "tester") {
    send({std::to_string(number) + std::string(60'000, 'x')}, actor);
    return !entries[0].set_aside.empty();
  };
  int kept = 0;
  while (kept < 100 && is_kept(kept)) ++kept;
  EXPECT_EQ(kept, kMaxOpenBytes / 60'000 + 1);
  start();
  EXPECT_FALSE(is_kept(100));
  EXPECT_THAT(entries[0].event.problem.message, HasSubstr("not kept"));
  EXPECT_TRUE(is_kept(101, "another"));
  send({usage_event("a", "1"), usage_event("a", "2"), correction("r", "b", "-1")});
  EXPECT_NE(entries[1].set_aside, "");
  EXPECT_EQ(entries[2].verdict, Verdict::accepted);
  discard(letters().at(0));
  EXPECT_TRUE(is_kept(102));
}

}  // namespace
}  // namespace allot::billing
