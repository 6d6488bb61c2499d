#include "daemon/fleet/ask_queue.hpp"

#include <gmock/gmock.h>

namespace allot::fleet {
namespace {

Ask ask_of(const std::string& quota, bool is_routine, std::uint64_t sequence = 0) {
  return {.report = {.quota = quota, .sequence = sequence, .is_routine = is_routine}};
}

std::vector<std::string> next_batch(AskQueue& queue) {
  std::vector<Ask> batch;
  queue.fill(batch);
  std::vector<std::string> names;
  names.reserve(batch.size());
  for (const Ask& ask : batch) names.push_back(ask.report.quota + std::to_string(ask.report.sequence));
  return names;
}

TEST(FleetAskQueue, AnAwaitedReportOvertakesAllButItsOwnQuotas) {
  AskQueue queue;
  queue.push(ask_of("a", true, 1));
  queue.push(ask_of("a", false, 2));
  queue.push(ask_of("b", false, 1));
  queue.push(ask_of("b", true, 2));
  EXPECT_THAT(next_batch(queue), testing::ElementsAre("b1", "a1"));
  EXPECT_THAT(next_batch(queue), testing::ElementsAre("b2", "a2"));
  EXPECT_TRUE(queue.empty());
}

TEST(FleetAskQueue, RoutineReportsGoOnWhileOthersFillEveryBatch) {
  AskQueue queue;
  for (int quota = 0; quota < 40; ++quota) queue.push(ask_of("awaited" + std::to_string(quota), false));
  queue.push(ask_of("routine", true));
  EXPECT_THAT(next_batch(queue),
              testing::AllOf(testing::SizeIs(kReportsPerBatch), testing::Contains("routine0")));
}

}  // namespace
}  // namespace allot::fleet
