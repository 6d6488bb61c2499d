// The drain and the reaper, in orders of events that real clients produce only now and then.
#include "shm/ops/reserve.hpp"
#include "shm/ops/settlement.hpp"
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

shm::Now now_of(Rig& rig) {
  rig.engine().context.read_clock();
  return rig.engine().context.now;
}

// A journal after all that are in use.
shm::JournalWriter next_journal(Rig& rig) {
  const shm::Segment& segment = rig.engine().context.segment;
  return {segment, shm::JournalWriter::claim_journal(segment, 99).value(), {}};
}

shm::HoldId reserve_in(Rig& rig, shm::JournalWriter& writer, const std::string& name, std::uint64_t amount) {
  const shm::BoundDemand demand{
      rig.engine().context.ledger_state.find(name).value(), {rig.record(name).plan.load()}, amount};
  shm::Attempt attempt;
  EXPECT_EQ(shm::try_reserve(writer, {&demand, 1}, {3'600'000}, now_of(rig), attempt), ResultCode::ok);
  return attempt.grant.id;
}

void commit_in(Rig& rig, shm::JournalWriter& writer, const shm::HoldId& id) {
  shm::SettleResult ended;
  EXPECT_EQ(shm::try_end(writer, id, {shm::SlotState::committed}, now_of(rig), ended), ResultCode::ok);
}

TEST(Drain, FollowsAChainOfSettlementsThatEachWaitForALaterJournal) {
  Rig rig(quota("q", "limit = 100"));
  std::array journals = {next_journal(rig), next_journal(rig), next_journal(rig), next_journal(rig)};
  for (std::size_t journal = journals.size() - 1; journal > 0; --journal)
    commit_in(rig, journals[journal - 1], reserve_in(rig, journals[journal], "q", 5));
  rig.pass(100ms);
  EXPECT_EQ(rig.engine().context.damage, "");
  EXPECT_EQ(rig.engine().context.ledger_state.account(0).committed, 15);
}

TEST(Drain, LedgerStateEachCommitInItsOwnWindowWhateverItsJournal) {
  Rig rig(quota("q", "limit = 100; window = \"day\""), "2028-01-10T23:59:50Z");
  std::array journals = {next_journal(rig), next_journal(rig)};
  const shm::HoldId late = reserve_in(rig, journals[0], "q", 7);
  commit_in(rig, journals[1], reserve_in(rig, journals[1], "q", 60));
  rig.skip(11s);
  commit_in(rig, journals[0], late);
  rig.pass(100ms);
  EXPECT_EQ(rig.committed("q"), 7);
}

TEST(Drain, DoesNotWaitForAnOperationThatAStrayWriteInvented) {
  Rig rig(quota("q", "limit = 100"));
  const shm::JournalWriter writer = next_journal(rig);
  writer.journal().open.store(1'000'000);
  Barrier barrier = rig.engine().journals.barrier();
  writer.journal().open.store(0);
  EXPECT_TRUE(rig.engine().journals.passed(barrier));
  EXPECT_THAT(rig.engine().context.damage, testing::HasSubstr("backwards"));
}

TEST(Reaper, DoesNotTakeAnExtendThatACommitOvertakesForDamage) {
  Rig rig(quota("q", "limit = 100"));
  shm::JournalWriter writer = next_journal(rig);
  const shm::HoldId id = reserve_in(rig, writer, "q", 5);
  rig.settle();
  rig.skip(2h);
  shm::SettleResult ended;
  ASSERT_EQ(shm::try_extend(writer, id, now_of(rig).ms + 1000, ended), ResultCode::ok);
  rig.engine().reaper.run();
  rig.engine().journals.run_due();

  // The commit decides, and its entry stays open as if its thread were paused.
  const std::uint64_t before_commit = writer.journal().head.load();
  commit_in(rig, writer, id);
  writer.journal().head.store(before_commit);
  rig.engine().round();
  rig.engine().round();
  rig.pass(100ms);
  rig.pass(100ms);
  EXPECT_EQ(rig.engine().context.damage, "");
  EXPECT_EQ(rig.engine().context.ledger_state.account(0).committed, 5);
}

TEST(Recount, KeepsAQuotaThatWasChargedPastTheCapClosed) {
  Rig rig(quota("q", "limit = 100"));
  const Answer hold = rig.reserve("q", 50);
  rig.settle();
  rig.engine().adjustments.adjust(
      {.quota = 0, .change = shm::kMaxAmount, .cause = ledger::AdjustmentCause::ingest});
  rig.settle();
  ASSERT_EQ(rig.commit(hold), ResultCode::ok);
  EXPECT_EQ(rig.committed("q"), shm::kMaxAmount);
  EXPECT_EQ(rig.reserve("q", 1).code, ResultCode::over_limit);
}

TEST(Evictor, LetsAHoldOverrunWhileItsQuotaIsClosing) {
  Rig rig(quota("q/*", "limit = 100; overrun = \"charge\""));
  const Answer hold = rig.reserve("q/a", 5);
  rig.engine().quotas.set_stage(rig.engine().context.ledger_state.find("q/a").value(),
                                Quotas::Stage::closing);
  EXPECT_EQ(rig.commit(hold, {9}), ResultCode::ok);
}

}  // namespace
}  // namespace allot::engine
