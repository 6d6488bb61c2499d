#include "tests/system/library/support.hpp"

namespace allot::harness {
namespace {

class Holds : public testing::Test {
 protected:
  Daemon daemon{std::string(kThreeLevels) + kSmallSegment};
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");
};

TEST_F(Holds, ADroppedOneReleasesItselfOnce) {
  std::string id;
  {
    Hold first = client.reserve(quota, 5).value();
    id = first.id();
    const Hold moved = std::move(first);
    Hold replaced = client.reserve(quota, 7).value();
    replaced = client.reserve(quota, 11).value();
    EXPECT_EQ(counted(client, "p"), (Figures{0, 16}));
  }
  EXPECT_EQ(counted(client, "p"), (Figures{0, 0}));
  EXPECT_EQ(client.find(id).value().state(), State::released);
}

TEST_F(Holds, ADetachedFoundOrReplayedOneStandsWhenDropped) {
  const std::string id = client.reserve(quota, 5, {.key = "k"}).value().detach();
  EXPECT_EQ(client.find(id).value().state(), State::held);
  EXPECT_EQ(client.find(quota, "k").value().id(), id);
  EXPECT_TRUE(client.reserve(quota, 5, {.key = "k"}).value().replayed());
  EXPECT_EQ(counted(client, "p"), (Figures{0, 5}));
  in_child([&] { EXPECT_TRUE(connect_to(daemon).find(id).value().commit(4)); });
  EXPECT_TRUE(settles_at(daemon, "p", {4, 0}));
}

TEST_F(Holds, AForkedChildDropsNothingOfItsParentsAndCanUseTheClient) {
  std::optional<Hold> hold = client.reserve(quota, 5, {.bind_to_process = true}).value();
  in_child([&] {
    hold.reset();
    EXPECT_TRUE(client.consume(quota, 100));
  });
  ASSERT_TRUE(eventually([&] { return status_of(daemon, "lanes_reclaimed") == 1; }));
  EXPECT_EQ(counted(client, "p"), (Figures{100, 5}));
  EXPECT_TRUE(hold->commit());
  EXPECT_TRUE(settles_at(daemon, "p", {105, 0}));
}

TEST_F(Holds, AParentsDeathIsNoticedWhileItsChildLives) {
  const Common<IdText> bound;
  const Common<IdText> unbound;
  const Common<std::atomic<int>> orphan_stage;
  Child parent([&] {
    const Hold first = client.reserve(quota, 5, {.ttl = 1h, .bind_to_process = true}).value();
    const Hold second = client.reserve(quota, 7, {.ttl = 1h}).value();
    if (fork() == 0) {
      bound->set(first.id());
      unbound->set(second.id());
      if (eventually([&] { return *orphan_stage == 1; }) && client.consume(quota, 1)) *orphan_stage = 2;
      _exit(0);
    }
    pause();
  });
  const std::string standing = unbound->await();
  parent.kill();
  EXPECT_TRUE(settles_at(daemon, "p", {0, 7}));
  EXPECT_EQ(client.find(bound->await()).value().state(), State::expired);
  EXPECT_EQ(client.find(standing).value().state(), State::held);
  *orphan_stage = 1;
  EXPECT_TRUE(eventually([&] { return *orphan_stage == 2; }));
}

TEST_F(Holds, ABoundOneEndsWithAProcessThatDiedWhileTheDaemonWasDown) {
  const Common<IdText> id;
  Child owner([&] {
    id->set(client.reserve(quota, 5, {.ttl = 1h, .bind_to_process = true}).value().detach());
    pause();
  });
  const Hold own = client.reserve(quota, 7, {.ttl = 1h, .bind_to_process = true}).value();
  std::ignore = id->await();
  daemon.kill();
  owner.kill();
  daemon.start();
  EXPECT_TRUE(settles_at(daemon, "p", {0, 7}));
}

TEST_F(Holds, AnExtendedOneOutlastsItsFirstDeadline) {
  Hold extended = client.reserve(quota, 5, {.ttl = 1s}).value();
  ASSERT_TRUE(extended.extend(1h));
  Hold shortened = client.reserve(quota, 7, {.ttl = 1h}).value();
  ASSERT_TRUE(shortened.extend(1100ms));
  EXPECT_TRUE(settles_at(daemon, "p", {0, 5}));
  EXPECT_EQ(shortened.extend(1h).status(), Status::expired);
  EXPECT_TRUE(extended.commit());
}

TEST_F(Holds, RepeatsAreAnsweredRightlyAfterSlotReuseAndRestarts) {
  Hold committed = client.reserve(quota, 9, {.key = "c"}).value();
  Hold released = client.reserve(quota, 9).value();
  Hold expired = client.reserve(quota, 9, {.ttl = 1ms}).value();
  ASSERT_TRUE(committed.commit(4));
  ASSERT_TRUE(released.release());
  ASSERT_TRUE(settles_at(daemon, "p", {4, 0}));
  const auto repeat_all = [&](const char* when) {
    SCOPED_TRACE(when);
    EXPECT_EQ(committed.commit(4).status(), Status::ok);
    EXPECT_EQ(committed.commit(5).status(), Status::already_committed);
    EXPECT_EQ(committed.commit().status(), Status::already_committed);
    EXPECT_EQ(committed.release().status(), Status::already_committed);
    EXPECT_EQ(released.release().status(), Status::ok);
    EXPECT_EQ(released.commit().status(), Status::already_released);
    EXPECT_EQ(released.extend(1s).status(), Status::already_released);
    EXPECT_EQ(expired.commit().status(), Status::expired);
    EXPECT_EQ(client.find(expired.id()).value().state(), State::expired);
    const Hold replay = client.reserve(quota, 9, {.key = "c"}).value();
    EXPECT_EQ(std::tuple(replay.id(), replay.replayed(), replay.state()),
              std::tuple(committed.id(), true, State::committed));
    EXPECT_TRUE(settles_at(daemon, "p", {4, 0}));
  };
  repeat_all("at once");
  for (const Hold* hold : {&committed, &released, &expired}) reuse_slot_of(daemon, hold->id(), "p");
  repeat_all("after their slots were reused");
  daemon.kill();
  daemon.start();
  repeat_all("after a crash");
  daemon.stop();
  daemon.lose_segment();
  daemon.start();
  repeat_all("after a reboot");
}

TEST_F(Holds, AnIdThatWasNeverGivenIsUnknown) {
  std::string id = client.reserve(quota, 1).value().id();
  EXPECT_EQ(client.find(id + "f").status(), Status::unknown_reservation);
  EXPECT_EQ(client.find(id + " ").status(), Status::invalid);
  EXPECT_EQ(client.find(quota, "never").status(), Status::unknown_reservation);
}

}  // namespace
}  // namespace allot::harness
