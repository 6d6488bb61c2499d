#include "daemon/metering/queue/right_of_way.hpp"

#include <gtest/gtest.h>

#include <future>

namespace allot::metering {
namespace {

using Clock = RightOfWay::Clock;

// A thread's allowance is its own, so each test has a fresh thread.
template <class Work>
void on_bulk_thread(Work work) {
  std::async(std::launch::async, work).get();
}

TEST(RightOfWay, BulkWorkPausesOnlyOnceThereHasBeenAClaim) {
  on_bulk_thread([] {
    RightOfWay right_of_way;
    EXPECT_FALSE(right_of_way.give_way());
    right_of_way.claim();
    right_of_way.release();
    EXPECT_TRUE(right_of_way.give_way());
  });
}

TEST(RightOfWay, AClaimThatIsNeverReleasedHoldsBulkWorkUpButNeverStopsIt) {
  on_bulk_thread([] {
    RightOfWay right_of_way;
    right_of_way.claim();
    const Clock::time_point began = Clock::now();
    ASSERT_TRUE(right_of_way.give_way());
    EXPECT_GE(Clock::now() - began, RightOfWay::kLongestPause);
    int worked = 0;
    for (int pauses = 0; pauses < 200;) ++(right_of_way.give_way() ? pauses : worked);
    EXPECT_GT(worked, 0);
  });
}

}  // namespace
}  // namespace allot::metering
