// Real threads race through the operations on a segment with no daemon, so this runs under emulation too.
#include <gtest/gtest.h>

#include <thread>

#include "shm/ops/reserve.hpp"
#include "shm/ops/settlement.hpp"

namespace allot::shm {
namespace {

class Racing : public testing::Test {
 protected:
  static constexpr unsigned kThreads = 4;
  static constexpr Now kNow{1000, 0};
  static constexpr CallPlan kRoute{0b01'01};

  // Record 1 lies under record 0.
  void open(std::uint64_t pool_limit) {
    segment.header->alive_until_ms.store(kNow.ms + kLeaseMs);
    segment.header->extents.quotas.store(identity.geometry.quotas);
    segment.header->extents.slot_blocks.store(identity.geometry.slot_blocks);
    segment.header->extents.journals.store(identity.geometry.journals);
    for (const BlockPool& pool : {segment.slot_pool, segment.page_pool}) {
      for (Block& block : pool.blocks) {
        block.free.store(kWholeBlock);
        block.claim.store(Claim::of(Claim::Stage::offered).bits);
      }
    }
    for (const std::uint32_t index : {0, 1}) {
      Record& record = segment.records[index];
      record.limit.store(index == 0 ? pool_limit : kMaxAmount);
      record.effective_limit.store(record.limit.load() + 1);
      record.first_guaranteed_child.store(kNone);
      record.path[index].store(index);
    }
    segment.records[1].plan.store(kRoute.bits);
  }

  template <class Work>
  void race(Work work) {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::uint32_t thread = 1; thread <= kThreads; ++thread) {
      threads.emplace_back([this, work, thread] {
        JournalWriter writer(segment, JournalWriter::claim_journal(segment, thread).value(), {thread, 1});
        work(writer);
      });
    }
  }

  static ResultCode reserve(JournalWriter& writer, std::uint64_t amount, Attempt& out,
                            const KeyClaim* key = nullptr) {
    const BoundDemand demand{1, kRoute, amount};
    ResultCode code = ResultCode::retry;
    while (code == ResultCode::retry) code = try_reserve(writer, {&demand, 1}, {1000, key}, kNow, out);
    return code;
  }

  static ResultCode commit(JournalWriter& writer, const HoldId& id, std::uint64_t amount) {
    const Settlement settlement{SlotState::committed, {&amount, 1}};
    SettleResult ended;
    return try_end(writer, id, settlement, kNow, ended);
  }

  void expect_on_both_levels(std::uint64_t committed, std::uint64_t reserved) const {
    for (const Record& record : segment.records) {
      EXPECT_EQ(Counter{record.counter.load()}.committed(), committed);
      EXPECT_EQ(Counter{record.counter.load()}.reserved(), reserved);
    }
  }

  struct alignas(128) Line {
    std::array<std::byte, 128> bytes;
  };
  const Identity identity{.geometry = {.quotas = 2,
                                       .slot_blocks = 1024,
                                       .key_chunks = 1,
                                       .key_chains = 1024,
                                       .journals = kThreads + 1,
                                       .journal_pages = 512}};
  std::vector<Line> memory{Segment::size_of(identity.geometry) / sizeof(Line)};
  const Segment segment{memory.data(), identity};
};

TEST_F(Racing, PairsLoseNoUnitWhateverHalfOfTheWordItFallsIn) {
  constexpr std::uint64_t kPairs = 10'000;
  open(kMaxAmount);
  race([](JournalWriter& writer) {
    for (std::uint64_t pair = 0; pair < kPairs; ++pair) {
      Attempt attempt;
      ASSERT_EQ(reserve(writer, pair << (pair % 28) | pair, attempt), ResultCode::ok);
      ASSERT_EQ(commit(writer, attempt.grant.id, pair), ResultCode::ok);
    }
  });
  expect_on_both_levels(kThreads * kPairs * (kPairs - 1) / 2, 0);
}

TEST_F(Racing, ReservesGetExactlyWhatFits) {
  open(30'001);
  std::atomic<unsigned> grants = 0;
  race([&](JournalWriter& writer) {
    for (Attempt attempt; reserve(writer, 3, attempt) == ResultCode::ok;) ++grants;
  });
  EXPECT_EQ(grants, 10'000);
  expect_on_both_levels(0, 30'000);
}

TEST_F(Racing, ConsumesGetExactlyWhatFits) {
  open(30'001);
  std::atomic<unsigned> grants = 0;
  race([&](JournalWriter& writer) {
    const BoundDemand demand{1, kRoute, 3};
    Attempt attempt;
    for (ResultCode code{}; code == ResultCode::ok || code == ResultCode::retry;) {
      code = try_consume(writer, {&demand, 1}, {}, kNow, attempt);
      if (code == ResultCode::ok) ++grants;
    }
  });
  EXPECT_EQ(grants, 10'000);
  expect_on_both_levels(30'000, 0);
}

TEST_F(Racing, EachKeyIsGrantedOnce) {
  constexpr std::uint64_t kKeys = 4000;
  open(kMaxAmount);
  race([](JournalWriter& writer) {
    for (std::uint64_t key = 0; key < kKeys; ++key) {
      const KeyClaim claim = KeyClaim::of({key * 0x9e37'79b9, key}, 1);
      Attempt attempt;
      const ResultCode code = reserve(writer, 1, attempt, &claim);
      ASSERT_TRUE(code == ResultCode::ok || code == ResultCode::key_found);
    }
  });
  expect_on_both_levels(0, kKeys);
}

}  // namespace
}  // namespace allot::shm
