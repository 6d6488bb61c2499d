#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <fstream>
#include <set>

#include "tests/unit/ledger/quota/support.hpp"

namespace allot::ledger {
namespace {

// A history that has each type of event of version 1.
Events sample() {
  const RecordedItem item{1, 0b0101, 300};
  return {SegmentStarted{Hash{1}, Hash{2}, Hash{0xfedc'ba98'7654'3210}, 16, 64, 64, 4, 8, -5},
          ClockSet{-1'700'000'000'000},
          QuotaOpened{0, kNoParent, 7, "disk"},
          QuotaOpened{1, 0, 8, "disk/café"},
          QuotaOpened{2, kNoParent, 9, "gone"},
          QuotaRestored{0, 1'000'000, 900},
          WindowSet{1, 1'800'000'000'000, 77, true},
          Reserved{{0, 1, 1000}, 30'000, {item}},
          Ended{0, SettlementKind::committed, 1001, {300}},
          Reserved{{1, 1, 1001}, 30'000, {item}},
          Ended{1, SettlementKind::committed, 1001, {120}},
          Reserved{{9, 2, 990}, 5, {{0, 1, (1ULL << 48) - 1}}},
          Ended{9, SettlementKind::released, 1002},
          Reserved{{3, 2, 1003}, 60'000, {item, {0, 1, 5}}, RecordedKey{5, 6, 7}, 11},
          Reserved{{4, 2, 1003}, 10, {item}, std::nullopt, 0},
          Extended{3, 99'000},
          Ended{4, SettlementKind::committed, 1004, {250}},
          Charged{{5, 1, 800}, {item}, {300}},
          Adjusted{1, -70, AdjustmentCause::reconcile, 4096, "ann", "scan"},
          CeilingSet{0, 2'000'000},
          ThresholdSet{0, 80},
          Repaired{1, -1, 2},
          LimitSet{"disk", 5'000'000, 70'000, "bob", "upgrade"},
          LimitSet{"other", std::nullopt, 0, "", ""},
          FreeKeyUsed{Hash{8}, Hash{9}, 10, 1005},
          FreeKeyUsed{Hash{10}, Hash{11}, 12, 1006},
          KeyRestored{{12, 13, 14}, {8, 1, 700}, 800, SettlementKind::expired, 801},
          KeysForgotten{0, 1},
          QuotaEvicted{2},
          JournalDrained{2, 123'456},
          CursorSet{"version_floor", 42},
          AllowanceSet{0, Hash{0x1234'5678'9abc'def1}, 3, 500, 2'000'500, 400},
          RecordSaved{1, 1ULL << 40, 3},
          SegmentRetired{1010}};
}

// The events that came with version 2. They follow `sample`.
Events later_sample() {
  return {LimitSet{"api", 50, 0, "ann", "contract"},
          RateSet{{"api", 600, 90'000, "bob", "trial"}, 1, 100},
          ThresholdsSaved{0, {{{50, 100}, {80, 1000}}, 1000}, 3},
          LapsedRestored{1, 40},
          UsageLapsed{1, 200},
          RefusalsCounted{"disk/café", 29'000'000, RefusalReason::over_limit, 7},
          RefusalsCounted{"disk/café", 29'000'000, RefusalReason::over_limit, 1},
          RefusalsCounted{"disk", 29'000'001, RefusalReason::table_full, 2},
          QuotaOpened{2, kNoParent, 10, "api"},
          RefillSet{2, 1, 100},
          QuotaRestored{2, 0, 2000},
          BucketRestored{2, 20},
          Consumed{2000, {2, 3, 1}},
          Consumed{2000, {2, 3, 1}},
          Consumed{1999, {2, 3, 200}},
          LastKeyRestored{1500},
          Progressed{3, {40, 0}},
          TenantChanged{"acme", 0, TenantAction::set, 17, 1'700'000'000'000, "ann", "pro", 19'675,
                        "Asia/Tokyo", 0, 0, RecordedKey{11, 12, 13}},
          TenantChanged{.tenant = "acme",
                        .number = 1,
                        .action = TenantAction::credit,
                        .name = "pay-1",
                        .amount = 25'000'000,
                        .expires_wall_ms = 1'900'000'000'000},
          BalanceSet{"acme", 1, -3'000'000, 5, 2, 1'700'000'001'000, Hash{0x1234'5678'9abc'def0}},
          DeliveryQueued{{.number = 1}, "msg_1", "https://example.com/", "credit.low", "acme", "{}", 9},
          DeliveryTried{1, DeliveryState::pending, 2, 1'700'000'004'000, "HTTP 500"}};
}

Events whole_sample() {
  Events events = sample();
  std::ranges::copy(later_sample(), std::back_inserter(events));
  return events;
}

std::string golden_path(const std::string& name, unsigned version) {
  return fmt::format(ALLOT_SOURCE_DIR "/tests/unit/ledger/quota/golden/{}-{}.bin", name, version);
}

Payload golden(const std::string& name, unsigned version) {
  std::ifstream file(golden_path(name, version));
  Payload stored;
  for (char byte = 0; file.get(byte);) stored.push_back(static_cast<std::byte>(byte));
  return stored;
}

// ALLOT_WRITE_GOLDEN=1 makes the file of a new version.
Payload newest_golden(const std::string& name, const Payload& current) {
  if (std::getenv("ALLOT_WRITE_GOLDEN") != nullptr) {
    std::ofstream(golden_path(name, kEventsVersion))
        .write(reinterpret_cast<const char*>(current.data()), std::ssize(current));
  }
  return golden(name, kEventsVersion);
}

TEST(Events, OfEveryTypeAreWrittenAndReadAsInTheGoldenFile) {
  std::set<std::size_t> types;
  for (const Event& event : whole_sample()) types.insert(event.index());
  EXPECT_EQ(types.size(), std::variant_size_v<Event>);
  const Payload stored = newest_golden("events", encoded(whole_sample()));
  EXPECT_EQ(encoded(whole_sample()), stored);
  EXPECT_EQ(lines_of(decoded(stored)), lines_of(whole_sample()));
}

TEST(Events, OfVersion1AreReadFromTheirGoldenFile) {
  EXPECT_EQ(lines_of(decoded(golden("events", 1))), lines_of(sample()));
}

TEST(Events, OfVersions2And3AreReadFromTheirGoldenFilesWithoutTheLaterFields) {
  for (const unsigned version : {2, 3}) {
    Events events = whole_sample();
    LedgerState ledger_state;
    for (Event& event : events) {
      if (auto* balance = std::get_if<BalanceSet>(&event); balance != nullptr && version < 3)
        balance->basis = {};
      if (auto* change = std::get_if<TenantChanged>(&event)) change->key.reset();
      ledger_state.apply(event, 1000);
    }
    EXPECT_EQ(lines_of(decoded(golden("events", version))), lines_of(events));
    EXPECT_EQ(lines_of(decoded(golden("checkpoint", version))), lines_of(snapshot_of(ledger_state)));
  }
}

TEST(Checkpoint, OfVersion1RestoresTheLedgerStateFromItsGoldenFile) {
  LedgerState restored;
  apply_frame(restored, {.time_ms = 2000, .payload = golden("checkpoint", 1)});
  const Account& child = restored.account(restored.find("disk/café").value());
  EXPECT_EQ(child.committed, 300 + 120 + 250 + 300 - 70);
  EXPECT_EQ(child.window_end_wall_ms, 1'800'000'000'000);
  EXPECT_EQ(restored.account(0).reserved, 305);
  EXPECT_EQ(restored.account(0).ceiling, 2'000'000);
  EXPECT_EQ(restored.account(0).threshold_percent, 80);
  ASSERT_NE(restored.allowance(0), nullptr);
  EXPECT_EQ(restored.allowance(0)->granted, 2'000'500);
  EXPECT_EQ(restored.hold(3)->deadline_ms, 99'000);
  EXPECT_EQ(restored.hold(3)->key, (RecordedKey{5, 6, 7}));
  EXPECT_EQ(restored.last_key_ms(), 801);
  EXPECT_EQ(restored.freed_under({Hash{10}, Hash{11}}), 12);
  EXPECT_EQ(restored.overrides().at("disk").reason, "upgrade");
  EXPECT_EQ(restored.cursor("version_floor"), 42);
  EXPECT_EQ(restored.journal_position(2), 123'456);
  EXPECT_EQ(restored.retirement()->time_ms, 1010);
  EXPECT_FALSE(restored.find("gone"));
}

TEST(Checkpoint, IsWrittenAsInTheGoldenFileAndRestoresTheSameLedgerState) {
  LedgerState ledger_state;
  for (const Event& event : whole_sample()) ledger_state.apply(event, 1000);
  const Payload stored = newest_golden("checkpoint", encoded(snapshot_of(ledger_state)));
  EXPECT_EQ(encoded(snapshot_of(ledger_state)), stored);
  LedgerState restored;
  apply_frame(restored, {.time_ms = 3000, .payload = stored});
  EXPECT_EQ(lines_of(snapshot_of(restored)), lines_of(snapshot_of(ledger_state)));

  EXPECT_EQ(restored.account(0).reserved, 305);
  EXPECT_EQ(restored.hold(3)->deadline_ms, 99'000);
  EXPECT_EQ(restored.last_key_ms(), 1500);
  EXPECT_NEAR(restored.account(2).owed_at(3000), 20 + 202 - 10, 0.001);
  EXPECT_EQ(restored.overrides().at("api").rate_period_ms, 100);
  restored.apply(LimitSet{.name = "api", .until_ms = 90'000}, 3000);
  EXPECT_EQ(restored.overrides().at("api").limit, 50);
  ASSERT_NE(restored.thresholds(0), nullptr);
  EXPECT_EQ(line_of(*restored.thresholds(0)), line_of(later_sample()[2]));
  EXPECT_EQ(restored.account(1).lapsed, 240);
  EXPECT_EQ(restored.tenants().find("acme")->changes.at(1).amount, 25'000'000);
  EXPECT_EQ(restored.tenants().find("acme")->balance.correction, -3'000'000);
  EXPECT_EQ(restored.outbox().all().at(1).tried.attempts, 2);
  EXPECT_EQ(restored.account(1).committed, 700);
  EXPECT_EQ(restored.refusals().of("disk/café", 0).at(0).count, 8);
  EXPECT_EQ(restored.refusals().of("disk", 29'000'001).size(), 1);
  EXPECT_EQ(restored.refusals().of("disk", 29'000'002).size(), 0);
}

TEST(RefusalCounts, LoseTheOldestByAgeAndForRoom) {
  RefusalCounts counts;
  for (const std::int64_t minute : {std::int64_t{0}, std::int64_t{1}, RefusalCounts::kKeptMinutes})
    counts.apply({"a", minute, RefusalReason::queued, 1});
  EXPECT_EQ(counts.of("a", 0).at(0).minute, 1);
  for (std::size_t name = 1; name < RefusalCounts::kMaxCounts; ++name)
    counts.apply({std::to_string(name), 2, RefusalReason::queued, 1});
  EXPECT_EQ(counts.size(), RefusalCounts::kMaxCounts);
  EXPECT_EQ(counts.of("a", 0).at(0).minute, RefusalCounts::kKeptMinutes);
}

TEST(Events, OfAnotherVersionOrCutShortAreRefused) {
  Payload payload = encoded(sample());
  EXPECT_THROW(decoded({payload.begin(), payload.end() - 1}), BadEvent);
  payload[0] = std::byte{99};
  EXPECT_THAT([&] { decoded(payload); }, testing::ThrowsMessage<BadEvent>(testing::HasSubstr("version 99")));
}

Event arbitrary_event() {
  const auto fill = []<class T>(T& leaf) {
    if constexpr (std::is_same_v<T, std::string>) {
      leaf = *rc::gen::arbitrary<std::string>();
    } else if constexpr (requires { leaf.emplace(); }) {
      if (*rc::gen::arbitrary<bool>()) leaf.emplace();
    } else if constexpr (std::is_class_v<T>) {
      leaf.resize(*rc::gen::inRange<std::size_t>(0, kMaxItems + 1));
    } else {
      leaf = static_cast<T>(*rc::gen::arbitrary<std::uint64_t>());
    }
  };
  // Most are of the first three types, whose form depends on the events before.
  constexpr std::size_t kTypes = std::variant_size_v<Event>;
  const std::size_t type = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, 3 * kTypes));
  Event event = boost::mp11::mp_with_index<kTypes>(type < kTypes ? type : type % 3, [&](auto index) {
    std::variant_alternative_t<index, Event> alternative{};
    for_each_leaf(alternative, fill);
    return Event(alternative);
  });
  if (auto* ended = std::get_if<Ended>(&event)) {
    ended->settlement =
        *rc::gen::element(SettlementKind::committed, SettlementKind::released, SettlementKind::expired);
    if (ended->settlement != SettlementKind::committed) ended->used.clear();
  }
  return event;
}

TEST(Events, WithAnyValuesComeBackUnchanged) {
  setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  EXPECT_TRUE(rc::check([] {
    Events events(12);
    std::ranges::generate(events, arbitrary_event);
    RC_ASSERT(lines_of(decoded(encoded(events))) == lines_of(events));
  }));
}

}  // namespace
}  // namespace allot::ledger
