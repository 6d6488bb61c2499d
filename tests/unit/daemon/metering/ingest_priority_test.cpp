#include "daemon/metering/queue/ingest_priority.hpp"

#include <gtest/gtest.h>

#include <future>

namespace allot::metering {
namespace {

using Clock = IngestPriority::Clock;

// A thread's allowance is its own, so each test has a fresh thread.
template <class Work>
void on_bulk_thread(Work work) {
  std::async(std::launch::async, work).get();
}

TEST(IngestPriority, BulkWorkPausesOnlyOnceThereHasBeenAClaim) {
  on_bulk_thread([] {
    IngestPriority ingest_priority;
    EXPECT_FALSE(ingest_priority.give_way());
    ingest_priority.claim();
    ingest_priority.release();
    EXPECT_TRUE(ingest_priority.give_way());
  });
}

TEST(IngestPriority, AClaimThatIsNeverReleasedHoldsBulkWorkUpButNeverStopsIt) {
  on_bulk_thread([] {
    IngestPriority ingest_priority;
    ingest_priority.claim();
    const Clock::time_point began = Clock::now();
    ASSERT_TRUE(ingest_priority.give_way());
    EXPECT_GE(Clock::now() - began, IngestPriority::kLongestPause);
    int worked = 0;
    for (int pauses = 0; pauses < 200;) ++(ingest_priority.give_way() ? pauses : worked);
    EXPECT_GT(worked, 0);
  });
}

}  // namespace
}  // namespace allot::metering
