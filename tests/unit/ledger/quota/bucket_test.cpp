#include <gtest/gtest.h>

#include "ledger/quota/books.hpp"

namespace allot::ledger {
namespace {

class BookedBucket : public testing::Test {
 protected:
  BookedBucket() {
    books.apply(SegmentStarted{.quotas = 1, .slots = 1}, 0);
    books.apply(QuotaOpened{0, kNoParent, 1, "api"}, 0);
  }

  static Item units(std::uint64_t amount) { return {0, static_cast<std::uint16_t>(Kind::rate), amount}; }
  [[nodiscard]] double owed_at(std::uint64_t time_ms) const { return books.account(0).owed_at(time_ms); }

  Books books;
};

TEST_F(BookedBucket, RefillsAtEachRateForAsLongAsThatWasSet) {
  books.apply(RefillSet{0, 1, 10}, 0);
  books.apply(Consumed{0, units(100)});
  books.apply(RefillSet{0, 1, 1}, 200);
  EXPECT_NEAR(owed_at(230), 50, 0.001);
  EXPECT_EQ(owed_at(1000), 0);
}

TEST_F(BookedBucket, OwesWhatWasCommittedAndNothingThatWasReleased) {
  books.apply(RefillSet{0, 1, 10}, 0);
  books.apply(Reserved{{0, 1, 0}, 50, {units(100)}});
  books.apply(Ended{0, Ending::released, 0});
  books.apply(Reserved{{0, 2, 0}, 50, {units(100)}});
  books.apply(Ended{0, Ending::committed, 0, {7}});
  EXPECT_EQ(owed_at(0), 7);
}

// A ledger of version 1 has no rates, so all that it ever spent would look like a debt.
TEST_F(BookedBucket, OwesNothingForWhatWasSpentBeforeItHadARate) {
  books.apply(Consumed{0, units(1'000'000)});
  books.apply(RefillSet{0, 1, 10}, 5);
  EXPECT_EQ(owed_at(5), 0);
}

}  // namespace
}  // namespace allot::ledger
