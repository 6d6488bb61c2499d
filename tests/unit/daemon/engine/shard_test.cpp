#include <random>

#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

std::uint64_t used_on_own_counter(Rig& rig, const std::string& name) {
  return shm::Counter{rig.record(name).counter.load()}.used();
}

TEST(Shards, TakeTheTrafficOffTheQuotasOwnCounter) {
  Rig rig(quota("p", "limit = 1000; shards = 2") + quota("p/*", "limit = 1000"));
  for (const unsigned thread : {0U, 1U})
    EXPECT_EQ(rig.consume("p/t", 10, {.thread = thread}), ResultCode::ok);
  const Answer hold = rig.reserve("p/t", 5, {.thread = 1});
  rig.settle();
  EXPECT_EQ(used_on_own_counter(rig, "p"), 0);
  EXPECT_EQ(rig.standing("p").committed, 20);
  EXPECT_EQ(rig.standing("p").reserved, 5);
  EXPECT_EQ(rig.release(hold), ResultCode::ok);
  EXPECT_EQ(rig.standing("p").available(), 980);
}

TEST(Shards, GrantTheLastUnitAndNoMore) {
  Rig rig(quota("p", "limit = 1000; shards = 4"));
  unsigned granted = 0;
  while (rig.consume("p", 1, {.thread = granted % 3}) == ResultCode::ok) ++granted;
  EXPECT_EQ(granted, 1000);
  EXPECT_EQ(rig.reserve("p", 1, {.thread = 3}).code, ResultCode::over_limit);
}

TEST(Shards, AreGatheredForAReserveOfTheWholeLimit) {
  Rig rig(quota("p", "limit = 1000; shards = 4"));
  EXPECT_TRUE(rig.reserve("p", 1000));
  EXPECT_EQ(rig.reserve("p", 1, {.thread = 1}).code, ResultCode::over_limit);
}

TEST(Shards, StopAtALoweredLimit) {
  Rig rig(quota("p", "limit = 1000; shards = 2"));
  ASSERT_EQ(rig.consume("p", 10), ResultCode::ok);
  rig.engine().adjustments.set_limit({.name = "p", .limit = 10});
  EXPECT_EQ(rig.reserve("p", 1, {.thread = 1}).code, ResultCode::over_limit);
}

TEST(Shards, StartAgainWithTheWindow) {
  Rig rig(quota("p", "limit = 100; window = 'day'; shards = 2"));
  for (const unsigned thread : {0U, 1U}) ASSERT_EQ(rig.consume("p", 20, {.thread = thread}), ResultCode::ok);
  rig.pass(24h);
  EXPECT_EQ(rig.committed("p"), 0);
  EXPECT_TRUE(rig.reserve("p", 100));
}

TEST(Shards, LeaveAGuaranteeAlone) {
  Rig rig(quota("p", "limit = 100; shards = 2") + quota("p/a", "limit = 100; guarantee = 90") +
          quota("p/b", "limit = 100"));
  unsigned granted = 0;
  while (rig.consume("p/b", 1, {.thread = granted % 2}) == ResultCode::ok) ++granted;
  EXPECT_EQ(granted, 10);
}

TEST(Shards, HaveAStrayWriteRepaired) {
  Rig rig(quota("p", "limit = 100; shards = 2"));
  ASSERT_TRUE(rig.reserve("p", 7));
  rig.settle();
  rig.engine().context.segment.shards[0].counter.reset(shm::Counter::of(3, 50, 99).bits);
  rig.pass(1s);
  EXPECT_EQ(rig.standing("p").committed, 0);
  EXPECT_EQ(rig.standing("p").reserved, 7);
  EXPECT_GT(rig.tally().repairs, 0);
}

TEST(Shards, AnswerAsOneCounterWouldThroughRestartsAndFrees) {
  constexpr std::uint64_t kLimit = 300;
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Rig rig(quota("p", "limit = 300; shards = 3") + quota("p/*", "limit = 300; shards = 2"));
    std::vector<std::pair<Answer, std::uint64_t>> holds;
    std::uint64_t committed = 0;
    std::uint64_t reserved = 0;
    for (int step = 0; step < 200; ++step) {
      const std::uint64_t amount = 1 + random() % 30;
      if (const unsigned choice = random() % 20; choice < 9) {
        const Answer hold = rig.reserve("p/t", amount, {.thread = static_cast<unsigned>(random() % 4)});
        ASSERT_EQ(hold.code,
                  committed + reserved + amount <= kLimit ? ResultCode::ok : ResultCode::over_limit);
        if (hold) reserved += holds.emplace_back(hold, amount).second;
      } else if (choice < 15 && !holds.empty()) {
        std::swap(holds[random() % holds.size()], holds.back());
        const std::uint64_t used = std::min(amount, holds.back().second);
        ASSERT_EQ(rig.commit(holds.back().first, {used}), ResultCode::ok);
        committed += used;
        reserved -= holds.back().second;
        holds.pop_back();
      } else if (choice < 18 && rig.free("p/t", amount) == Adjustments::Freed::done) {
        committed -= amount;
      } else if (choice == 18) {
        random() % 4 == 0 ? rig.stop_and_start(1ms) : rig.crash_and_restart();
      } else {
        rig.pass(150ms);
      }
      ASSERT_EQ(rig.standing("p").committed, committed);
      ASSERT_EQ(rig.standing("p/t").reserved, reserved);
    }
    EXPECT_EQ(rig.tally().repairs, 0);
  }
}

}  // namespace
}  // namespace allot::engine
