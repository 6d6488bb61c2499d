#include "daemon/reconcile/comparison.hpp"
#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

using Lines = std::vector<std::string>;

class Reconcile : public testing::Test {
 protected:
  log::Position position() {
    rig.settle();
    return rig.engine().context.recorder.writer().appended();
  }

  // Each difference, as "quota change" and what kept it from being applied.
  Lines apply(log::Position as_of, const std::vector<config::ScanRow>& rows) {
    const log::Position end = position();
    ledger::History history(rig.ledger_dir(), rig.disk());
    reconcile::Comparison comparison({rows, true}, reconcile::read_baseline(history, rows, as_of, end));
    while (comparison.advance(rig.engine())) rig.settle();
    rig.settle();
    Lines lines;
    for (const reconcile::Difference& found : comparison.take_differences()) {
      lines.push_back(found.quota + " " + std::to_string(found.change()) +
                      (found.applied ? "" : " " + std::string(found.obstacle)));
    }
    return lines;
  }

  Rig rig{quota("disk", "limit = 1000") + quota("disk/*", "limit = 500") + quota("disk/*/*", "limit = 500") +
          quota("day", "limit = 1000; window = 'day'") + quota("day/*", "limit = 100; window = 'day'") +
          quota("day/kept", "window = 'none'") + quota("jobs", "kind = 'concurrency'; limit = 1") +
          quota("money", "limit = 1000; durability = 'strict'; durability_step = 100") +
          "[ledger]\nfile_size = '4KiB'\n"};
};

TEST_F(Reconcile, RespectsLaterCommitsAdjustsAncestorsAndAppliesOnceAcrossRestartsAndFiles) {
  rig.consume("disk/a", 70);
  rig.consume("disk/b", 100);
  const log::Position scanned = position();
  rig.consume("disk/a", 5);
  EXPECT_EQ(apply(scanned, {{"disk/a", 40}}), Lines{"disk/a -30"});
  for (int restart = 0; restart < 30; ++restart) rig.stop_and_start(1s);
  ASSERT_GT(position(), scanned + 2 * 4096);
  EXPECT_EQ(apply(scanned, {{"disk/a", 40}}), Lines{});
  EXPECT_EQ(rig.committed("disk/a"), 45);
  EXPECT_EQ(rig.committed("disk"), 145);
}

TEST_F(Reconcile, StopsAtZeroAfterLaterFreesAndTakesNothingMoreWhenRepeated) {
  rig.consume("disk/a", 70);
  const log::Position scanned = position();
  rig.free("disk/a", 60);
  apply(scanned, {{"disk/a", 40}});
  EXPECT_EQ(rig.committed("disk/a"), 0);
  rig.consume("disk/a", 9);
  EXPECT_EQ(apply(scanned, {{"disk/a", 40}}), Lines{});
  EXPECT_EQ(rig.committed("disk/a"), 9);
}

TEST_F(Reconcile, AParentAndItsChildEndAtTheirOwnFiguresInOneFileOrTwo) {
  for (const std::string tenant : {"disk/one", "disk/two", "disk/three"}) rig.consume(tenant + "/x", 70);
  const log::Position scanned = position();
  apply(scanned, {{"disk/one/x", 40}, {"disk/one", 50}});
  apply(scanned, {{"disk/two/x", 40}});
  apply(scanned, {{"disk/two", 50}, {"disk/three", 50}});
  apply(scanned, {{"disk/three/x", 40}});
  for (const std::string tenant : {"disk/one", "disk/two", "disk/three"}) {
    EXPECT_EQ(rig.committed(tenant + "/x"), 40);
    EXPECT_EQ(rig.committed(tenant), 50);
  }
  EXPECT_EQ(rig.committed("disk"), 150);
}

TEST_F(Reconcile, AnOlderScanGivesWayToANewerOneEvenIfThatFoundNothing) {
  rig.consume("disk/a", 70);
  rig.consume("disk/b", 70);
  rig.consume("disk/c", 70);
  const log::Position older = position();
  rig.consume("disk/a", 1);
  apply(position(), {{"disk/a", 41}, {"disk/b", 70}});
  EXPECT_EQ(apply(older, {{"disk/a", 40}, {"disk/b", 10}, {"disk/c", 60}}),
            (Lines{"disk/a -30 superseded", "disk/b -60 superseded", "disk/c -10"}));
  EXPECT_EQ(rig.committed("disk"), 41 + 70 + 60);
}

TEST_F(Reconcile, TwoOverlappingScansOfOneDriftCorrectItOnce) {
  rig.consume("disk/a", 70);
  const log::Position older = position();
  rig.consume("disk/a", 1);
  const log::Position newer = position();
  apply(older, {{"disk/a", 40}});
  EXPECT_EQ(apply(newer, {{"disk/a", 41}}), Lines{});
  EXPECT_EQ(rig.committed("disk/a"), 41);
}

TEST_F(Reconcile, LeavesAWindowThatHasTurnedSinceAlone) {
  rig.consume("day/a", 70);
  rig.consume("day/kept", 70);
  const log::Position scanned = position();
  rig.pass(24h);
  rig.consume("day/a", 50);
  EXPECT_EQ(apply(scanned, {{"day/a", 40}, {"day/kept", 40}, {"day/new", 5}}),
            (Lines{"day/a -30 window_ended", "day/kept -30", "day/new 5 window_ended"}));
  EXPECT_EQ(rig.committed("day"), 50);
  EXPECT_EQ(apply(position(), {{"day/a", 40}, {"day/new", 5}}), (Lines{"day/a -10", "day/new 5"}));
  EXPECT_EQ(rig.committed("day"), 45);
}

TEST_F(Reconcile, OpensATemplatesQuotaOnlyForUsageAndNamesWhatItCannotApply) {
  EXPECT_EQ(apply(position(), {{"disk/new", 600}, {"disk/empty", 0}, {"dsik/a", 5}, {"jobs", 1}}),
            (Lines{"disk/new 600", "dsik/a 5 unknown_quota", "jobs 1 not_a_capacity"}));
  EXPECT_FALSE(rig.engine().context.ledger_state.find("disk/empty"));
  EXPECT_EQ(rig.reserve("disk/new", 1).refuser, "disk/new");
}

TEST_F(Reconcile, ClearsLostAllowanceOnlyWithAScanMadeAfterTheLoss) {
  rig.consume("money", 10);
  const log::Position before = position();
  rig.consume("money", 5);
  rig.lose_power();
  apply(before, {{"money", 10}});
  EXPECT_EQ(rig.committed("money"), 100);
  EXPECT_EQ(apply(position(), {{"money", 15}}), Lines{"money -85"});
  EXPECT_EQ(rig.consume("money", 985), ResultCode::ok);
}

TEST_F(Reconcile, DoesNotAddToUsageThatAReloadHasRestated) {
  rig.reload(quota("pool/*", "limit = 100"));
  rig.consume("pool/a", 70);
  const log::Position scanned = position();
  rig.reload(quota("pool", "limit = 100") + quota("pool/*", "limit = 100"));
  EXPECT_EQ(apply(scanned, {{"pool", 70}}), Lines{"pool 70 redefined"});
}

}  // namespace
}  // namespace allot::engine
