#include <deque>

#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

std::string pool_of(int limit, const std::string& a = "", const std::string& b = "") {
  const std::string keys = "kind = 'concurrency'; limit = " + std::to_string(limit);
  return quota("p", keys) + quota("p/*", keys) + quota("p/a", a) + quota("p/b", b);
}

// Tenants that never wait: each asks until it is refused, and A always asks first.
struct Pollers {
  void ask(const std::string& name, std::deque<Answer>& holds) {
    while (Answer hold = rig.reserve(name, 1)) holds.push_back(hold);
    rig.pass(10ms);
  }
  void end_one_of(std::deque<Answer>& holds) {
    rig.release(holds.front());
    holds.pop_front();
    ask("p/a", a);
    ask("p/b", b);
  }

  Rig rig;
  std::deque<Answer> a;
  std::deque<Answer> b;
};

TEST(Guarantee, NoSiblingTakesItAndTheRestIsAnyones) {
  Rig rig(pool_of(10, "", "guarantee = 3"));
  EXPECT_EQ(rig.reserve("p", 8).code, ResultCode::guaranteed);
  const Answer most = rig.reserve("p/a", 7);
  EXPECT_EQ(rig.reserve("p/c", 1).code, ResultCode::guaranteed);
  EXPECT_TRUE(rig.reserve("p/b", 3));
  rig.release(most);
  EXPECT_TRUE(rig.reserve("p/b", 7));
}

TEST(Guarantee, IsNotHeldUpByOthersWhoWait) {
  Rig rig(pool_of(10, "", "guarantee = 3"));
  rig.reserve("p/a", 7);
  rig.join_queue(1, {"p/a", 1});
  EXPECT_FALSE(rig.is_called(1));
  EXPECT_TRUE(rig.reserve("p/b", 3));
}

TEST(Guarantee, ComesBackWithEachWindow) {
  Rig rig(quota("t", "limit = 10; window = 'hour'") + quota("t/*", "limit = 10; window = 'hour'") +
          quota("t/b", "guarantee = 3"));
  rig.consume("t/b", 10);
  rig.pass(1h);
  EXPECT_EQ(rig.consume("t/a", 8), ResultCode::guaranteed);
  EXPECT_EQ(rig.consume("t/a", 7), ResultCode::ok);
}

TEST(Weight, WhenAHoldsAllTenTheNextFiveFreedGoToB) {
  Pollers pollers{Rig(pool_of(10, "weight = 1", "weight = 1"))};
  pollers.ask("p/a", pollers.a);
  pollers.ask("p/b", pollers.b);
  ASSERT_EQ(pollers.a.size(), 10);
  for (std::size_t freed = 1; freed <= 8; ++freed) {
    pollers.end_one_of(pollers.a);
    EXPECT_EQ(pollers.b.size(), std::min<std::size_t>(freed, 5));
  }
  EXPECT_EQ(pollers.a.size(), 5);
}

TEST(Weight, DividesWhatGuaranteesLeaveAndLendsAnIdleShare) {
  Pollers pollers{Rig(pool_of(14, "weight = 1; guarantee = 2", "weight = 3"))};
  pollers.ask("p/a", pollers.a);
  pollers.ask("p/b", pollers.b);
  for (int turn = 0; turn < 20; ++turn) pollers.end_one_of(pollers.a);
  EXPECT_EQ(pollers.a.size(), 5);
  EXPECT_EQ(pollers.b.size(), 9);
  for (const Answer& hold : pollers.b) pollers.rig.release(hold);
  for (int turn = 0; turn < 120; ++turn) pollers.ask("p/a", pollers.a);
  EXPECT_EQ(pollers.a.size(), 14);
}

TEST(Weight, AnOddUnitGoesRoundThoughOneTenantAlwaysAsksFirst) {
  Pollers pollers{Rig(pool_of(3, "weight = 1", "weight = 1"))};
  pollers.ask("p/a", pollers.a);
  double held_by_a = 0;
  for (int turn = 0; turn < 200; ++turn) {
    pollers.end_one_of(pollers.a.size() > pollers.b.size() ? pollers.a : pollers.b);
    held_by_a += static_cast<double>(pollers.a.size()) / 200;
  }
  EXPECT_NEAR(held_by_a, 1.5, 0.05);
}

TEST(Priority, AHigherOneThatKeepsAskingGetsAllThatIsFreed) {
  Pollers pollers{Rig(pool_of(4, "", "priority = 1"))};
  pollers.ask("p/a", pollers.a);
  pollers.ask("p/b", pollers.b);
  for (int turn = 0; turn < 4; ++turn) pollers.end_one_of(pollers.a);
  EXPECT_EQ(pollers.b.size(), 4);
}

TEST(Queue, WhoeverWaitsIsNextThoughTheHolderAsksAgainAtOnce) {
  Rig rig(pool_of(1));
  const Answer hold = rig.reserve("p/a", 1);
  rig.join_queue(1, {"p/b", 1});
  rig.release(hold);
  EXPECT_EQ(rig.reserve("p/a", 1).code, ResultCode::queued);
  rig.settle();
  EXPECT_EQ(rig.reserve("p/a", 1).code, ResultCode::queued);
  EXPECT_TRUE(rig.take_turn(1));
  EXPECT_EQ(rig.record("p").queue_length.peek(), 0);
}

TEST(Queue, ServesByPriorityThenArrivalAndTellsEachItsPlace) {
  Rig rig(pool_of(1, "", "priority = 5"));
  Answer hold = rig.reserve("p/c", 1);
  rig.join_queue(1, {"p/a", 1});
  rig.join_queue(2, {"p/d", 1});
  rig.join_queue(3, {"p/b", 1});
  EXPECT_EQ(rig.record("p").queue_length.peek(), 3);
  EXPECT_EQ(rig.waiter(2).position.load(), 3);
  for (const unsigned thread : {3, 1, 2}) {
    rig.release(hold);
    rig.settle();
    hold = rig.take_turn(thread);
    ASSERT_TRUE(hold) << thread;
  }
}

TEST(Queue, ALargeRequestIsNotStarvedBySmallOnes) {
  Rig rig(pool_of(4));
  const Answer first = rig.reserve("p/a", 2);
  const Answer second = rig.reserve("p/a", 1);
  rig.join_queue(1, {"p/b", 4});
  rig.join_queue(2, {"p/a", 1});
  rig.release(first);
  rig.settle();
  EXPECT_FALSE(rig.is_called(2));
  EXPECT_FALSE(rig.reserve("p/c", 1));
  rig.release(second);
  rig.settle();
  EXPECT_TRUE(rig.take_turn(1));
}

TEST(Queue, ATenantAtItsOwnLimitHoldsUpNobodyElse) {
  Rig rig(pool_of(4, "limit = 1"));
  rig.reserve("p/a", 1);
  rig.join_queue(1, {"p/a", 1});
  EXPECT_TRUE(rig.reserve("p/b", 3));
}

TEST(Queue, ADeadWaiterLosesItsPlaceAndAPausedOneItsTurn) {
  Rig rig(pool_of(1));
  const Answer hold = rig.reserve("p/a", 1);
  for (const unsigned thread : {1, 2, 3}) rig.join_queue(thread, {"p/b", 1});
  rig.kill_thread(1);
  rig.release(hold);
  rig.settle();
  EXPECT_TRUE(rig.is_called(2));
  EXPECT_FALSE(rig.is_called(3));
  rig.pass(250ms);
  EXPECT_TRUE(rig.take_turn(3));
}

TEST(Queue, KeepsItsOrderAcrossADaemonCrash) {
  Rig rig(pool_of(1));
  const Answer hold = rig.reserve("p/a", 1);
  rig.join_queue(2, {"p/b", 1});
  rig.join_queue(1, {"p/c", 1});
  rig.release(hold);
  rig.crash_and_restart();
  EXPECT_FALSE(rig.is_called(1));
  EXPECT_TRUE(rig.take_turn(2));
}

TEST(Queue, ARefillANewWindowAFreeAndARaisedLimitEachCallAWaiter) {
  Rig rig(quota("rate", "rate = '1/s'") + quota("hour", "limit = 1; window = 'hour'") +
          quota("disk/*", "limit = 1"));
  unsigned thread = 0;
  for (const char* name : {"rate", "hour", "disk/freed", "disk/raised"}) {
    rig.consume(name, 1);
    rig.join_queue(++thread, {name, 1});
    EXPECT_FALSE(rig.is_called(thread));
  }
  rig.pass(1s);
  EXPECT_TRUE(rig.take_turn(1));
  rig.pass(1h);
  EXPECT_TRUE(rig.take_turn(2));
  rig.free("disk/freed", 1);
  EXPECT_TRUE(rig.take_turn(3));
  rig.engine().adjustments.set_limit({.name = "disk/raised", .limit = 2});
  rig.settle();
  EXPECT_TRUE(rig.take_turn(4));
}

TEST(Queue, WaitersForARateAreServedByWeight) {
  Rig rig(quota("r", "rate = '100/s'; burst = 1") + quota("r/a", "limit = 1000; weight = 1") +
          quota("r/b", "limit = 1000; weight = 3"));
  rig.consume("r", 1);
  std::array<int, 2> served{};
  for (int step = 0; step < 200; ++step) {
    for (const unsigned tenant : {0, 1}) {
      if (rig.commit(rig.take_turn(tenant + 1)) == ResultCode::ok) ++served.at(tenant);
      if (rig.waiter(tenant + 1).turn.load() == shm::Turn::absent)
        rig.join_queue(tenant + 1, {tenant == 0 ? "r/a" : "r/b", 1});
    }
    rig.pass(10ms);
  }
  EXPECT_NEAR(served[0], 50, 2);
  EXPECT_NEAR(served[1], 150, 2);
}

}  // namespace
}  // namespace allot::engine
