#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

using ledger::RefusalReason;
using Counts = std::vector<std::tuple<std::int64_t, RefusalReason, std::uint64_t>>;

// With minutes from `first`.
Counts refusals_of(Rig& rig, const std::string& name, std::int64_t first) {
  Counts counts;
  for (const ledger::RefusalsCounted& each : rig.engine().context.ledger_state.refusals().of(name, 0))
    counts.emplace_back(each.minute - first, each.reason, each.count);
  return counts;
}

TEST(RefusalHistory, IsByQuotaReasonAndMinuteAndOutlastsEvictionAndRestarts) {
  Rig rig(quota("k/*", "limit = 1") + "[templates]\nevict_after = '1s'\n");
  const std::int64_t first = rig.wall_ms() / 60'000;
  const Answer hold = rig.reserve("k/a", 1);
  for (int attempt = 0; attempt < 3; ++attempt) rig.reserve("k/a", 1);
  rig.settle();
  rig.engine().activity.on_refusals(*rig.engine().context.ledger_state.find("k/a"), ResultCode::queued, 5);
  rig.pass(1min);
  rig.reserve("k/a", 1);
  rig.release(hold);
  for (int second = 0; second < 3; ++second) rig.pass(1s);
  ASSERT_FALSE(rig.engine().context.ledger_state.find("k/a"));
  rig.crash_and_restart();

  rig.consume("k/b", 1);
  for (int attempt = 0; attempt < 2; ++attempt, rig.settle()) rig.reserve("k/b", 1);
  rig.stop_and_start(1h);
  EXPECT_EQ(refusals_of(rig, "k/a", first), (Counts{{0, RefusalReason::over_limit, 3},
                                                    {0, RefusalReason::queued, 5},
                                                    {1, RefusalReason::over_limit, 1}}));
  EXPECT_EQ(refusals_of(rig, "k/b", first), (Counts{{1, RefusalReason::over_limit, 2}}));
}

TEST(RefusalHistory, IgnoresARecordThatDoesNotExist) {
  Rig rig(quota("q", "limit = 1"));
  for (const std::uint32_t record : {7U, shm::kNone})
    rig.engine().activity.on_refusals(record, ResultCode::over_limit, 1);
  rig.pass(1min);
  EXPECT_EQ(rig.engine().context.ledger_state.refusals().size(), 0);
}

}  // namespace
}  // namespace allot::engine
