// The drain and the reaper, in orders of events that real clients produce only now and then.
#include "shm/ops/ending.hpp"
#include "shm/ops/reserve.hpp"
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

shm::Now now_of(Rig& rig) {
  rig.engine().context.read_clock();
  return rig.engine().context.now;
}

// A lane after all that are in use.
shm::Journal next_lane(Rig& rig) {
  const shm::Segment& segment = rig.engine().context.segment;
  return {segment, shm::Journal::claim_lane(segment, 99).value(), {}};
}

shm::HoldId reserve_in(Rig& rig, shm::Journal& journal, const std::string& name, std::uint64_t amount) {
  const shm::Demand demand{
      rig.engine().context.books.find(name).value(), {rig.record(name).route.load()}, amount};
  shm::Attempt attempt;
  EXPECT_EQ(shm::try_reserve(journal, {&demand, 1}, {3'600'000}, now_of(rig), attempt), Verdict::ok);
  return attempt.grant.id;
}

void commit_in(Rig& rig, shm::Journal& journal, const shm::HoldId& id) {
  shm::Ended ended;
  EXPECT_EQ(shm::try_end(journal, id, {shm::State::committed}, now_of(rig), ended), Verdict::ok);
}

TEST(Drain, FollowsAChainOfEndingsThatEachWaitForALaterLane) {
  Rig rig(quota("q", "limit = 100"));
  std::array lanes = {next_lane(rig), next_lane(rig), next_lane(rig), next_lane(rig)};
  for (std::size_t lane = lanes.size() - 1; lane > 0; --lane)
    commit_in(rig, lanes[lane - 1], reserve_in(rig, lanes[lane], "q", 5));
  rig.pass(100ms);
  EXPECT_EQ(rig.engine().context.damage, "");
  EXPECT_EQ(rig.engine().context.books.account(0).committed, 15);
}

TEST(Drain, BooksEachCommitInItsOwnWindowWhateverItsLane) {
  Rig rig(quota("q", "limit = 100; window = \"day\""), "2028-01-10T23:59:50Z");
  std::array lanes = {next_lane(rig), next_lane(rig)};
  const shm::HoldId late = reserve_in(rig, lanes[0], "q", 7);
  commit_in(rig, lanes[1], reserve_in(rig, lanes[1], "q", 60));
  rig.skip(11s);
  commit_in(rig, lanes[0], late);
  rig.pass(100ms);
  EXPECT_EQ(rig.committed("q"), 7);
}

TEST(Drain, DoesNotWaitForAnOperationThatAStrayWriteInvented) {
  Rig rig(quota("q", "limit = 100"));
  const shm::Journal journal = next_lane(rig);
  journal.lane().open.store(1'000'000);
  Barrier barrier = rig.engine().lanes.barrier();
  journal.lane().open.store(0);
  EXPECT_TRUE(rig.engine().lanes.passed(barrier));
  EXPECT_THAT(rig.engine().context.damage, testing::HasSubstr("backwards"));
}

TEST(Reaper, DoesNotTakeAnExtendThatACommitOvertakesForDamage) {
  Rig rig(quota("q", "limit = 100"));
  shm::Journal journal = next_lane(rig);
  const shm::HoldId id = reserve_in(rig, journal, "q", 5);
  rig.settle();
  rig.skip(2h);
  shm::Ended ended;
  ASSERT_EQ(shm::try_extend(journal, id, now_of(rig).ms + 1000, ended), Verdict::ok);
  rig.engine().reaper.run();
  rig.engine().lanes.run_due();

  // The commit decides, and its entry stays open as if its thread were paused.
  const std::uint64_t before_commit = journal.lane().head.load();
  commit_in(rig, journal, id);
  journal.lane().head.store(before_commit);
  rig.engine().round();
  rig.engine().round();
  rig.pass(100ms);
  rig.pass(100ms);
  EXPECT_EQ(rig.engine().context.damage, "");
  EXPECT_EQ(rig.engine().context.books.account(0).committed, 5);
}

TEST(Recount, KeepsAQuotaThatWasChargedPastTheCapClosed) {
  Rig rig(quota("q", "limit = 100"));
  const Answer hold = rig.reserve("q", 50);
  rig.settle();
  rig.engine().adjustments.adjust({.quota = 0, .change = shm::kMaxAmount, .cause = ledger::Cause::ingest});
  rig.settle();
  ASSERT_EQ(rig.commit(hold), Verdict::ok);
  EXPECT_EQ(rig.committed("q"), shm::kMaxAmount);
  EXPECT_EQ(rig.reserve("q", 1).verdict, Verdict::over_limit);
}

TEST(Evictor, LetsAHoldOverrunWhileItsQuotaIsClosing) {
  Rig rig(quota("q/*", "limit = 100; overrun = \"charge\""));
  const Answer hold = rig.reserve("q/a", 5);
  rig.engine().quotas.set_stage(rig.engine().context.books.find("q/a").value(), Quotas::Stage::closing);
  EXPECT_EQ(rig.commit(hold, {9}), Verdict::ok);
}

}  // namespace
}  // namespace allot::engine
