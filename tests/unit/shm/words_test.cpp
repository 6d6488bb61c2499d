// The packed words at the edges of their fields.
#include <gtest/gtest.h>

#include <thread>

#include "shm/layout/entry.hpp"
#include "shm/layout/hold_id.hpp"
#include "shm/layout/pool.hpp"

namespace allot::shm {
namespace {

TEST(Counter, KeepsItsFieldsApartAtTheCapAndAcrossAVersionWrap) {
  const Counter full = Counter::of(0, 0, UINT32_MAX).taken(as_reserved(kMaxAmount));
  EXPECT_EQ(full.bits, Counter::of(0, kMaxAmount, 0).bits);
  EXPECT_EQ(full.settled(kMaxAmount, kMaxAmount).bits, Counter::of(kMaxAmount, 0, 1).bits);
}

TEST(Counter, StaysAtTheCapWhenItsHoldsAreCommitted) {
  const Counter capped = Counter::capped(kMaxAmount * 3, 70, 0);
  EXPECT_EQ(capped.settled(70, 70).bits, Counter::of(kMaxAmount, 0, 1).bits);
  EXPECT_EQ(Counter::capped(0 - std::uint64_t{5}, 1, 0).committed(), 0);
}

TEST(Versions, CompareAndWidenAcrossAWrap) {
  EXPECT_TRUE(RecordedVersion::of(UINT32_MAX).at_or_before(RecordedVersion::of(0)));
  EXPECT_FALSE(RecordedVersion::of(0).at_or_before(RecordedVersion::of(UINT32_MAX)));
  Record record{};
  record.version_base.store(0x5'ffff'fff0);
  record.counter.reset(Counter::of(0, 0, 3).bits);
  EXPECT_EQ(record.version(), 0x6'0000'0003);
}

TEST(WideWord, IsNeverReadTornAndLosesNoStep) {
  constexpr std::uint64_t kSteps = 200'000;
  WideWord word{};
  const auto add = [&word] {
    for (std::uint64_t done = 0; done < kSteps;) {
      const u128 seen = word.load();
      ASSERT_EQ(Counter{seen}.committed(), Counter{seen}.version());
      done += word.replace(seen, Counter{seen}.settled(0, 1).bits) ? 1 : 0;
    }
  };
  {
    const std::jthread first(add);
    const std::jthread second(add);
  }
  EXPECT_EQ(Counter{word.load()}.committed(), 2 * kSteps);
}

TEST(SlotWord, NamesOnlyTheOperationThatEndedIt) {
  const SlotWord word = SlotWord::ended(UINT32_MAX, SlotState::committed, 4000, 0x1234'5678, kMaxAmount);
  EXPECT_TRUE(word.is(UINT32_MAX, SlotState::committed));
  EXPECT_EQ(word.receipt(), kMaxAmount);
  EXPECT_TRUE(word.ended_by(4000, 0x1234'5678));
  EXPECT_FALSE(word.ended_by(3999, 0x1234'5678));
  EXPECT_FALSE(word.ended_by(4000, 0x1235'5678));
}

TEST(Timing, HoldsTheLongestTtlBesideTheLatestTime) {
  const Timing timing = Timing::of(UINT32_MAX, kMaxTimeMs, kMaxTtlMs);
  EXPECT_EQ(timing.generation(), UINT32_MAX);
  EXPECT_EQ(timing.time_ms(), kMaxTimeMs);
  EXPECT_EQ(timing.ttl_ms(), kMaxTtlMs);
}

TEST(Claim, ComparesPositionsBeyondTheBitsThatItKeeps) {
  constexpr std::uint64_t kEdge = std::uint64_t{3} << 48;
  const Claim claim = Claim::of(Claim::Stage::spent, 4000, kEdge + 2);
  EXPECT_EQ(claim.journal(), 4000);
  EXPECT_EQ(claim.ahead_of(kEdge - 3), 5);
  EXPECT_EQ(claim.ahead_of(kEdge + 9), -7);
}

TEST(HoldId, HasExactlyOneSpelling) {
  const HoldId id{0x1f, 7, 0x1a2'aeed'6d17};
  EXPECT_EQ(format_hold_id(id), "r1a2aeed6d17-1f-7");
  EXPECT_EQ(parse_hold_id("r1a2aeed6d17-1f-7"), id);
  for (const char* text : {"", "r1a2aeed6d17-1F-7", "r1a2aeed6d17-01f-7", "r1a2aeed6d17-1f-7 ",
                           "r1a2aeed6d17--1-7", "r1a2aeed6d17-1f"}) {
    EXPECT_FALSE(parse_hold_id(text)) << text;
  }
}

}  // namespace
}  // namespace allot::shm
