#include <gtest/gtest.h>

#include <random>

#include "tests/unit/ledger/quota/support.hpp"

namespace allot::ledger {
namespace {

// Books that change at random. Few quotas and slots, so that each is closed and used again many times.
class RandomLedgerState {
 public:
  explicit RandomLedgerState(unsigned seed) : random_(seed) {
    ledger_state.apply(SegmentStarted{.quotas = kQuotas, .slots = kSlots, .journals = 2}, now_ms_);
  }

  // Returns the events that the ledger state took.
  Events change(unsigned tries) {
    Events taken;
    for (; tries > 0; --tries) {
      try {
        const Event event = any_event();
        ledger_state.apply(event, now_ms_);
        taken.push_back(event);
      } catch (const BadEvent&) {
        continue;
      }
    }
    return taken;
  }

  std::uint32_t below(std::size_t bound) { return static_cast<std::uint32_t>(random_() % bound); }

  LedgerState ledger_state;

 private:
  static constexpr std::uint32_t kQuotas = 12;
  static constexpr std::uint32_t kSlots = 6;

  RecordedItem any_item() {
    const std::uint32_t quota = below(kQuotas);
    const unsigned depth = quota < ledger_state.accounts().size() ? ledger_state.account(quota).depth : 0;
    const unsigned shape = (1 + below(3)) << 2 * depth | below(1U << 2 * depth);
    return {quota, static_cast<std::uint16_t>(shape), below(100)};
  }

  Event any_event() {
    const std::uint32_t quota = below(kQuotas);
    const std::uint32_t slot = below(kSlots);
    const std::uint32_t number = below(100);
    const std::array<Event, 19> events{
        QuotaOpened{quota, below(2) == 0 ? kNoParent : below(kQuotas), number, std::to_string(number)},
        QuotaEvicted{quota},
        Reserved{{slot, number, now_ms_}, 50, {any_item(), any_item()}, RecordedKey{number, 1, 2}, below(2)},
        Ended{slot, SettlementKind::committed, now_ms_, {number, 1}},
        Ended{slot, SettlementKind::released, now_ms_},
        Extended{slot, now_ms_ + number},
        Consumed{now_ms_, any_item()},
        Charged{{}, {any_item()}},
        Adjusted{quota, std::int64_t{number} - 50, AdjustmentCause::free},
        WindowSet{quota, number, 1, below(2) == 0},
        UsageLapsed{quota, number},
        CeilingSet{quota, number},
        ThresholdsSaved{quota, {{{50, number}}, number}},
        RefillSet{quota, below(3), 10},
        AllowanceSet{quota, Hash{below(2)}, number},
        RecordSaved{quota, number},
        JournalDrained{below(2), number},
        LimitSet{std::to_string(quota), number},
        below(20) == 0 ? Event(*ledger_state.segment()) : CursorSet{"c", number},
    };
    return events.at(below(events.size()));
  }

  std::mt19937 random_;
  std::uint64_t now_ms_ = 1000;
};

Lines sorted(Lines lines) {
  std::ranges::sort(lines);
  return lines;
}

TEST(Snapshot, ShowsTheLedgerStateOfItsMomentHoweverTheyChangeMeanwhile) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    RandomLedgerState history(seed);
    history.change(400);
    const Lines at_once = lines_of(snapshot_of(history.ledger_state));
    Events in_steps;
    Events meanwhile;
    {
      Snapshot snapshot(history.ledger_state);
      do {
        std::ranges::copy(history.change(history.below(30)), std::back_inserter(meanwhile));
      } while (!snapshot.write(1 + history.below(3), [&](const Event& event) { in_steps.push_back(event); }));
    }
    // A new segment unbinds the holds of a snapshot too, as its own event will.
    const auto is_new_segment = [](const Event& event) {
      return std::holds_alternative<SegmentStarted>(event);
    };
    if (std::ranges::none_of(meanwhile, is_new_segment)) {
      ASSERT_EQ(lines_of(in_steps), at_once) << "seed " << seed;
    }

    LedgerState restored;
    apply_frame(restored, {.time_ms = 1000, .payload = encoded(in_steps)});
    apply_frame(restored, {.time_ms = 1000, .payload = encoded(meanwhile)});
    ASSERT_EQ(sorted(lines_of(snapshot_of(restored))), sorted(lines_of(snapshot_of(history.ledger_state))))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace allot::ledger
