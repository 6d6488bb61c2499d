// A daemon that restarts with a private /dev/shm has lost the segment that its clients still map.
#include "tests/system/library/support.hpp"

namespace allot::harness {
namespace {

class LostSegment : public testing::Test {
 protected:
  Hold written_hold(std::uint64_t amount, std::chrono::milliseconds ttl = 1h) {
    Hold hold = client.reserve(quota, amount, {.ttl = ttl}).value();
    EXPECT_TRUE(client.sync());
    return hold;
  }
  void start_elsewhere() {
    daemon.lose_segment();
    daemon.start();
  }

  Daemon daemon{kThreeLevels};
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");
};

TEST_F(LostSegment, ACommitIsBookedThoughItsProcessMakesNoOtherCall) {
  Hold committed = written_hold(10);
  Hold released = written_hold(500);
  daemon.kill();
  ASSERT_TRUE(committed.commit(7) && released.release());
  start_elsewhere();
  EXPECT_TRUE(eventually([&] { return booked(daemon, "p") == Figures{7, 0}; }));
  EXPECT_TRUE(client.sync());
}

TEST_F(LostSegment, ACommitThatIsRepeatedCountsOnce) {
  Hold hold = written_hold(10);
  const std::string id = hold.id();
  daemon.kill();
  ASSERT_TRUE(hold.commit(7));
  start_elsewhere();
  EXPECT_THAT(daemon.ask({"commit", id, "7"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(client.sync());
  EXPECT_TRUE(settles_at(daemon, "p", {7, 0}));
}

TEST_F(LostSegment, ACommitIsBookedThoughItsDeadlinePassedBeforeTheNextDaemon) {
  Hold hold = written_hold(10, 400ms);
  daemon.kill();
  ASSERT_TRUE(hold.commit(7));
  std::this_thread::sleep_for(500ms);
  start_elsewhere();
  EXPECT_TRUE(client.sync());
  EXPECT_TRUE(settles_at(daemon, "p", {7, 0}));
}

TEST_F(LostSegment, CallsThatNoDaemonReadAreBookedOnceWhoeverHandsThemOver) {
  ASSERT_TRUE(client.consume(quota, 1) && client.sync());
  Common<std::atomic<int>> step;
  Child other([&] {
    const Client own = connect_to(daemon);
    *step = 1;
    ASSERT_TRUE(eventually([&] { return *step == 2; }));
    EXPECT_TRUE(own.sync());
  });
  ASSERT_TRUE(eventually([&] { return *step == 1; }));
  daemon.process().signal(SIGSTOP);
  ASSERT_TRUE(client.consume(quota, 20) && client.reserve(quota, 500).value().commit(300));
  daemon.kill();
  start_elsewhere();
  *step = 2;
  EXPECT_TRUE(client.sync());
  EXPECT_EQ(other.wait(), 0);
  EXPECT_TRUE(settles_at(daemon, "p", {321, 0}));
}

TEST_F(LostSegment, AnotherProcessHandsOverTheCommitOfOneThatHasExited) {
  const std::string id = written_hold(10).detach();
  Common<std::atomic<int>> step;
  Child worker([&] {
    const Client own = connect_to(daemon);
    *step = 1;
    ASSERT_TRUE(eventually([&] { return *step == 2; }));
    EXPECT_TRUE(own.find(id).value().commit(4));
  });
  ASSERT_TRUE(eventually([&] { return *step == 1; }));
  daemon.kill();
  *step = 2;
  ASSERT_EQ(worker.wait(), 0);
  start_elsewhere();
  EXPECT_TRUE(client.sync());
  EXPECT_TRUE(settles_at(daemon, "p", {4, 0}));
}

TEST_F(LostSegment, ACommitIsBookedThoughItsHoldIsReleasedAfterwards) {
  const std::string id = written_hold(10).detach();
  Hold hold = client.find(id).value();
  daemon.process().signal(SIGSTOP);
  ASSERT_TRUE(hold.commit(7));
  daemon.kill();
  start_elsewhere();
  ASSERT_THAT(daemon.ask({"release", id}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(client.sync());
  EXPECT_TRUE(settles_at(daemon, "p", {7, 0}));
}

TEST_F(LostSegment, AKeyedConsumeThatIsRepeatedCountsOnce) {
  ASSERT_TRUE(client.consume(quota, 1) && client.sync());
  daemon.process().signal(SIGSTOP);
  ASSERT_TRUE(client.consume(quota, 7, {.key = "k"}));
  daemon.kill();
  start_elsewhere();
  EXPECT_EQ(client.sync().status(), Status::unavailable);
  EXPECT_TRUE(client.consume(quota, 7, {.key = "k"}).value().replayed);
  daemon.restart();
  EXPECT_TRUE(client.consume(quota, 7, {.key = "k"}).value().replayed);
  EXPECT_TRUE(settles_at(daemon, "p", {8, 0}));
}

TEST(LostSegmentOfAStrictPool, AClientThatClosesHandsOverWhatWasSpentBelowIt) {
  Daemon daemon(
      "quota = [{name = 'org', limit = 1000, durability = 'strict'}, {name = 'org/a', limit = 10}]");
  {
    const Client client = connect_to(daemon);
    const Quota quota = client.quota("org/a");
    ASSERT_TRUE(client.consume(quota, 1) && client.sync());
    daemon.process().signal(SIGSTOP);
    ASSERT_TRUE(client.consume(quota, 2));
    daemon.kill();
    daemon.lose_segment();
    daemon.start();
  }
  EXPECT_THAT(daemon.ask({"query", "org/a"}), Has(R"({"committed":3})"));
}

}  // namespace
}  // namespace allot::harness
