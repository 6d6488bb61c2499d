#include "daemon/metering/queue/fair_queue.hpp"

#include <gmock/gmock.h>

namespace allot::metering {
namespace {

TEST(FairQueue, AKeyWaitsForOneTurnOfEachOtherHoweverMuchTheyHave) {
  FairQueue<char> queue;
  for (const char item : std::string("aaaabcc")) queue.push(std::string(1, item), item, 1);
  std::string served;
  while (!queue.empty()) {
    served += queue.front();
    if (queue.pop()) queue.end_turn();
  }
  EXPECT_EQ(served, "abcacaa");
  EXPECT_EQ(queue.cost(), 0);
}

TEST(FairQueue, FullKeysLeaveRoomForASmallNewcomerButMemoryStaysBounded) {
  constexpr Bounds kBounds{.each = 400, .total = 640};
  FairQueue<int> queue;
  EXPECT_TRUE(queue.has_room("a", 500, kBounds));
  queue.push("a", 0, 400);
  EXPECT_FALSE(queue.has_room("a", 1, kBounds));
  queue.push("b", 0, 240);
  EXPECT_FALSE(queue.has_room("b", 1, kBounds));
  EXPECT_FALSE(queue.has_room("c", 11, kBounds));
  int newcomers = 0;
  for (; queue.has_room(std::to_string(newcomers), 10, kBounds); ++newcomers)
    queue.push(std::to_string(newcomers), 0, 10);
  EXPECT_EQ(newcomers, 64);
}

}  // namespace
}  // namespace allot::metering
