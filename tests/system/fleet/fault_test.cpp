// Nothing is oversold, whatever fails.
#include <absl/strings/escaping.h>

#include <future>

#include "daemon/etcd/etcd.hpp"
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

class FleetFault : public FleetTest {
 protected:
  [[nodiscard]] std::string pool_write() const {
    return R"("request_put":{"key":")" + absl::Base64Escape(prefix_ + "pools/q") + '"';
  }

  // The hosts can spend exactly this much more.
  static void expect_left(std::uint64_t left, const Daemon& first, const Daemon& second) {
    EXPECT_TRUE(spends(first, "q", left));
    EXPECT_EQ(spend_until(first, "q", Status::exhausted) + spend_until(second, "q", Status::exhausted), 0);
  }

  void restart_etcd_from(const TempDir& backup) {
    members_.kill_all();
    members_.restore(backup.path() / "db");
    members_.start_all();
  }

  fleet::Etcd etcd_client() { return {cluster_, 20s}; }
  // Returns the last revision.
  fleet::Revision write_elsewhere(int times) {
    fleet::Etcd etcd = etcd_client();
    fleet::Revision revision = 0;
    while (times-- > 0) revision = etcd.run(fleet::Transaction().put("/another-program", "")).revision;
    return revision;
  }

  fleet::Cluster cluster_{{.endpoints = shared_members().endpoints()}};
  const std::string hundred_ = shared_quota("q", "limit = 100");
  Members& members_ = shared_members();
  Relay relay_{members_};
};

TEST_F(FleetFault, ACutOffHostSpendsWhatItHoldsAndThatIsNotLentAgainAfterEtcdRestarts) {
  const Daemon& a = join("a", hundred_, relay_.endpoints());
  const Daemon& b = join("b", hundred_);
  ASSERT_TRUE(spends(a, "q", 20));
  relay_.cut();
  ASSERT_TRUE(shows(a, R"({"connected": false})"));
  members_.kill_all();
  members_.start_all();
  ASSERT_TRUE(lists(b, R"({"hosts": [{"host": "a", "live": false}, {"host": "b", "live": true}]})"));
  const std::uint64_t held = share(b, "a", "allowance");
  ASSERT_GE(held, 20);
  EXPECT_TRUE(spends(b, "q", 100 - held));
  EXPECT_EQ(spend_until(b, "q", Status::exhausted), 0);
  const std::uint64_t spent = 20 + spend_until(a, "q", Status::unavailable);
  EXPECT_LE(spent, held);
  EXPECT_THAT(a.ask({"fleet", "status"}),
              Has(R"({"status": "ok", "connected": false, "loans": [{"quota": "q", "cut_off": true}]})"));
  relay_.mend();
  expect_left(held - spent, b, a);
}

TEST_F(FleetFault, ADebtIsBoundedShownAndRepaidFirst) {
  Daemon& a = join("a", shared_quota("q", "limit = 100\nborrow = 15"), relay_.endpoints());
  const Daemon& b = join("b", hundred_);
  ASSERT_TRUE(spends(a, "q", 10));
  relay_.cut();
  ASSERT_TRUE(shows(a, R"({"connected": false})"));
  const std::uint64_t held = share(b, "a", "allowance");
  ASSERT_TRUE(spends(b, "q", 100 - held, 100 - held));
  std::uint64_t spent = 10;
  ASSERT_TRUE(eventually([&] {
    spent += spend_until(a, "q", Status::unavailable);
    return a.ask({"status"})["fleet"]["debt"] == 15;
  }));
  EXPECT_LE(spent, held + 15);
  a.restart();
  EXPECT_EQ(spend_until(a, "q", Status::unavailable), 0) << "a restart is no new credit";
  EXPECT_TRUE(shows(a, R"({"debt": 15})"));

  relay_.mend();
  const std::uint64_t debt = spent - held;
  EXPECT_TRUE(lists(b, fmt::format(R"({{"quotas": [{{"spent": {}, "debt": {}}}]}})", 100 + debt, debt)));
  b.ask({"free", "q", "20"});
  EXPECT_TRUE(shows(a, R"({"debt": 0})"));
  expect_left(20 - debt, b, a);
}

TEST_F(FleetFault, SpendingGoesOnThroughTheDeathOfTheLeader) {
  const std::string quotas = shared_quota("q", "limit = 20_000");
  const Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  const std::size_t leader = members_.leader();
  ASSERT_TRUE(spends(a, "q", 1000));
  auto other = std::async(std::launch::async, [&] { return spends(b, "q", 6000); });
  members_.kill(leader);
  EXPECT_TRUE(spends(a, "q", 9000));
  EXPECT_TRUE(other.get());
  expect_left(4000, a, b);
  members_.start(leader);
  std::ignore = eventually([&] { return members_.control({"get", "x"}, leader).code == 0; });
}

TEST_F(FleetFault, AGrantThatAKilledDaemonNeverRecordedComesBack) {
  Daemon& a = join("a", hundred_, relay_.endpoints());
  const Daemon& b = join("b", hundred_);
  ASSERT_TRUE(spends(a, "q", 1));
  ASSERT_TRUE(eventually([&] { return share(b, "a", "spent") == 1; }));
  relay_.set_trap(pool_write(), Relay::Trap::answer);
  std::optional<Process> reserve(std::in_place,
                                 a.command({"reserve", "q", "80", "--wait", "30s", "--ttl", "1s"}));
  ASSERT_TRUE(eventually([&] { return relay_.has_caught(); }));
  a.kill();
  reserve.reset();
  const std::uint64_t held = share(b, "a", "allowance");
  EXPECT_TRUE(spends(b, "q", 100 - held));
  EXPECT_EQ(spend_until(b, "q", Status::exhausted), 0);
  a.start();
  expect_left(held - 1, b, a);
}

// The pool is as it was when the write was sent, so only the fence can stop it.
TEST_F(FleetFault, AWriteThatWasGivenUpCannotLandLater) {
  Daemon& a = join("a", hundred_, relay_.endpoints());
  ASSERT_TRUE(spends(a, "q", 1));
  relay_.set_trap(pool_write(), Relay::Trap::request);
  std::optional<Process> reserve(std::in_place,
                                 a.command({"reserve", "q", "80", "--wait", "30s", "--ttl", "1s"}));
  ASSERT_TRUE(eventually([&] { return relay_.has_caught(); }));
  a.kill();
  reserve.reset();
  a.write_config(config("a", "", relay_.endpoints()));
  a.start();
  ASSERT_TRUE(shows(a, R"({"connected": true})"));
  const Words read{"get", prefix_ + "pools/q"};
  const std::string before = members_.control(read).out;
  EXPECT_THAT(relay_.release(), testing::AllOf(HasSubstr("200 OK"), testing::Not(HasSubstr("succeeded"))));
  EXPECT_EQ(members_.control(read).out, before);
}

TEST_F(FleetFault, AWriteThatTimedOutIsFencedBeforeTheNextGrant) {
  const Daemon& a = join("a", hundred_, relay_.endpoints());
  ASSERT_TRUE(spends(a, "q", 1));
  relay_.set_trap(pool_write(), Relay::Trap::request);
  EXPECT_TRUE(spends(a, "q", 90, 90));
  ASSERT_TRUE(relay_.has_caught());
  EXPECT_THAT(relay_.release(), testing::AllOf(HasSubstr("200 OK"), testing::Not(HasSubstr("succeeded"))));
}

TEST_F(FleetFault, HostsRefillAnEtcdThatWasRestoredOrWiped) {
  const TempDir backup;
  const Daemon& a = join("a", hundred_);
  const Daemon& b = join("b", hundred_);
  ASSERT_TRUE(spends(a, "q", 10));
  ASSERT_EQ(members_.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  ASSERT_TRUE(spends(a, "q", 70));
  members_.kill_all();
  members_.restore(backup.path() / "db");
  auto eager = std::async(std::launch::async, [&] { return spends(b, "q", 20); });
  members_.start_all();
  EXPECT_TRUE(eager.get());
  expect_left(0, b, a);
  ASSERT_TRUE(shows(b, R"({"connected": true, "recovering": false})"));
  EXPECT_THAT(b.log(), HasSubstr("etcd has lost"));

  members_.kill_all();
  members_.wipe();
  members_.start_all();
  EXPECT_TRUE(lists(b, R"({"quotas": [{"spent": 100}]})"));
  expect_left(0, b, a);
}

// The host that comes first was down all the while, so it remembers nothing amiss.
TEST_F(FleetFault, APlainRestoreIsNoticedByWhoeverComesFirst) {
  const TempDir backup;
  timings_ = "timeout = '400ms'\nlease = '5s'\n";
  const Daemon& a = join("a", hundred_, relay_.endpoints());
  Daemon& b = join("b", hundred_);
  b.stop();
  ASSERT_EQ(members_.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  ASSERT_TRUE(spends(a, "q", 80));
  relay_.cut();
  restart_etcd_from(backup);
  b.start();
  ASSERT_TRUE(shows(b, R"({"connected": true, "recovering": true})")) << b.ask({"fleet", "status"});
  relay_.mend();
  expect_left(20, b, a);
}

// No request of b's fails, since its next beat is minutes away.
TEST_F(FleetFault, AHostThatWasIdleThroughARestoreBorrowsNothing) {
  const TempDir backup;
  timings_ = "timeout = '2s'\nlease = '600s'\n";
  const Daemon& a = join("a", hundred_, relay_.endpoints());
  const Daemon& b = join("b", hundred_);
  ASSERT_EQ(members_.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  ASSERT_TRUE(spends(a, "q", 80));
  const std::uint64_t held = share(a, "b", "allowance");
  relay_.cut();
  restart_etcd_from(backup);
  EXPECT_LE(spend_until(b, "q", Status::unavailable), held);
  EXPECT_TRUE(shows(b, R"({"connected": true, "recovering": true})"));
}

TEST_F(FleetFault, ARestartOfEtcdIsNoLoss) {
  const Daemon& a = join("a", hundred_);
  ASSERT_TRUE(spends(a, "q", 10));
  members_.kill_all();
  members_.start_all();
  EXPECT_TRUE(spends(a, "q", 90));
  EXPECT_THAT(a.log(), testing::Not(HasSubstr("etcd has lost")));
}

// This is all that shows where etcd gives its status only to root, and so the fleet stores no index.
TEST_F(FleetFault, ARestoreWithABumpedRevisionIsNoticedByWhoeverComesFirst) {
  const TempDir backup;
  timings_ = "timeout = '400ms'\nlease = '5s'\n";
  const Daemon& a = join("a", hundred_, relay_.endpoints());
  Daemon& b = join("b", hundred_);
  b.stop();
  etcd_client().run(fleet::Transaction().erase(prefix_ + "raft_index"));
  ASSERT_EQ(members_.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  ASSERT_TRUE(spends(a, "q", 80));
  relay_.cut();
  members_.kill_all();
  const bool bumps = Members::can_bump_revision();
  members_.restore(backup.path() / "db",
                   bumps ? Words{"--bump-revision=1000000000", "--mark-compacted"} : Words{});
  members_.start_all();
  if (!bumps) etcd_client().compact(write_elsewhere(200));
  b.start();
  ASSERT_TRUE(shows(b, R"({"connected": true, "recovering": true})")) << b.ask({"fleet", "status"});
  relay_.mend();
  expect_left(20, b, a);
}

TEST_F(FleetFault, ARestoreIsNoticedThoughOtherProgramsHaveMovedTheRevisionOn) {
  const TempDir backup;
  const Daemon& a = join("a", hundred_, relay_.endpoints());
  ASSERT_EQ(members_.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  ASSERT_TRUE(spends(a, "q", 80));
  relay_.cut();
  restart_etcd_from(backup);
  write_elsewhere(200);
  relay_.mend();
  ASSERT_TRUE(eventually([&] { return a.log().find("etcd has lost") != std::string::npos; }));
  expect_left(20, join("b", hundred_), a);
}

// The host is idle and its next beat is minutes away, so only the request that failed can make it look.
TEST_F(FleetFault, AFailedReadMakesAHostJoinARestoredEtcdAgain) {
  const TempDir backup;
  timings_ = "timeout = '2s'\nlease = '600s'\n";
  ASSERT_EQ(members_.control({"snapshot", "save", backup.path() / "db"}, 0).code, 0);
  const Daemon& a = join("a", "", {relay_.endpoints().front()});
  relay_.set_trap(absl::Base64Escape(prefix_ + "rules/"), Relay::Trap::request);
  etcd_client().run(fleet::Transaction().put(prefix_ + "news/rules", ""));
  ASSERT_TRUE(eventually([&] { return relay_.has_caught(); }));
  relay_.cut();
  ASSERT_TRUE(shows(a, R"({"connected": false})"));
  restart_etcd_from(backup);
  relay_.mend();
  EXPECT_TRUE(shows(a, R"({"connected": true, "recovering": true})"));
  EXPECT_THAT(a.log(), HasSubstr("etcd has lost"));
}

TEST_F(FleetFault, OtherProgramsWritesAndCompactionsAreNoLoss) {
  Daemon& a = join("a", hundred_);
  etcd_client().compact(write_elsewhere(20));
  a.stop();
  write_elsewhere(200);
  a.start();
  EXPECT_TRUE(spends(a, "q", 100));
  EXPECT_THAT(a.log(), testing::Not(HasSubstr("etcd has lost")));
}

}  // namespace
}  // namespace allot::harness
