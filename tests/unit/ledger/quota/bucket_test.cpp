#include <gtest/gtest.h>

#include "ledger/quota/ledger_state.hpp"

namespace allot::ledger {
namespace {

class BookedBucket : public testing::Test {
 protected:
  BookedBucket() {
    ledger_state.apply(SegmentStarted{.quotas = 1, .slots = 1}, 0);
    ledger_state.apply(QuotaOpened{0, kNoParent, 1, "api"}, 0);
  }

  static RecordedItem units(std::uint64_t amount) {
    return {0, static_cast<std::uint16_t>(RecordedKind::rate), amount};
  }
  [[nodiscard]] double owed_at(std::uint64_t time_ms) const {
    return ledger_state.account(0).owed_at(time_ms);
  }

  LedgerState ledger_state;
};

TEST_F(BookedBucket, RefillsAtEachRateForAsLongAsThatWasSet) {
  ledger_state.apply(RefillSet{0, 1, 10}, 0);
  ledger_state.apply(Consumed{0, units(100)});
  ledger_state.apply(RefillSet{0, 1, 1}, 200);
  EXPECT_NEAR(owed_at(230), 50, 0.001);
  EXPECT_EQ(owed_at(1000), 0);
}

TEST_F(BookedBucket, OwesWhatWasCommittedAndNothingThatWasReleased) {
  ledger_state.apply(RefillSet{0, 1, 10}, 0);
  ASSERT_TRUE(ledger_state.try_apply(Reserved{{0, 1, 0}, 50, {units(100)}}));
  ledger_state.apply(Ended{0, SettlementKind::released, 0});
  ASSERT_TRUE(ledger_state.try_apply(Reserved{{0, 2, 0}, 50, {units(100)}}));
  ledger_state.apply(Ended{0, SettlementKind::committed, 0, {7}});
  EXPECT_EQ(owed_at(0), 7);
}

// A ledger of version 1 has no rates, so all that it ever spent would look like a debt.
TEST_F(BookedBucket, OwesNothingForWhatWasSpentBeforeItHadARate) {
  ledger_state.apply(Consumed{0, units(1'000'000)});
  ledger_state.apply(RefillSet{0, 1, 10}, 5);
  EXPECT_EQ(owed_at(5), 0);
}

}  // namespace
}  // namespace allot::ledger
