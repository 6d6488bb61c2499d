#include "daemon/fleet/ask_queue.hpp"

#include <gmock/gmock.h>

namespace allot::fleet {
namespace {

using lending::Priority;

Ask ask_of(const std::string& quota, Priority priority, std::uint64_t sequence = 0) {
  return {.report = {.quota = quota, .sequence = sequence, .priority = priority}};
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
  queue.push(ask_of("c", Priority::routine, 1));
  queue.push(ask_of("a", Priority::routine, 1));
  queue.push(ask_of("a", Priority::awaited, 2));
  queue.push(ask_of("b", Priority::awaited, 1));
  queue.push(ask_of("b", Priority::routine, 2));
  EXPECT_THAT(next_batch(queue), testing::ElementsAre("a1", "b1", "c1"));
  EXPECT_THAT(next_batch(queue), testing::ElementsAre("a2", "b2"));
  EXPECT_TRUE(queue.empty());
}

TEST(FleetAskQueue, AReportMovesUpWhenSomebodyComesToWaitForIt) {
  AskQueue queue;
  for (const char* quota : {"a", "b", "c", "d"}) queue.push(ask_of(quota, Priority::routine));
  queue.raise("b", Priority::prompt);
  queue.raise("d", Priority::awaited);
  queue.raise("d", Priority::prompt);
  queue.raise("none", Priority::awaited);
  queue.erase_if([](const Ask& ask) { return ask.report.quota == "c"; });
  EXPECT_THAT(next_batch(queue), testing::ElementsAre("d0", "b0", "a0"));
  EXPECT_TRUE(queue.empty());
}

TEST(FleetAskQueue, RoutineReportsGoOnWhileOthersFillEveryBatch) {
  AskQueue queue;
  for (int quota = 0; quota < 40; ++quota)
    queue.push(ask_of("awaited" + std::to_string(quota), Priority::awaited));
  for (int quota = 0; quota < 40; ++quota)
    queue.push(ask_of("prompt" + std::to_string(quota), Priority::prompt));
  queue.push(ask_of("routine", Priority::routine));
  EXPECT_THAT(next_batch(queue), testing::AllOf(testing::SizeIs(kReportsPerBatch),
                                                testing::IsSupersetOf({"prompt00", "routine0"})));
}

}  // namespace
}  // namespace allot::fleet
