// ALLOT_WRITE_GOLDEN=1 writes golden/index-1.bin afresh.
#include "ledger/search/search.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <random>

#include "ledger/log/writer.hpp"
#include "ledger/quota/checkpoint.hpp"
#include "ledger/quota/encoder.hpp"
#include "ledger/search/history.hpp"
#include "ledger/upkeep/prune.hpp"
#include "tests/unit/ledger/log/crashable_disk.hpp"

namespace allot::ledger {
namespace {

const std::string kLedger = "/data/ledger";

std::string line_of(const EventDescription& description, log::Position position) {
  std::string line = std::string(description.kind) + " at " + std::to_string(description.wall_ms) +
                     " until " + std::to_string(description.until_wall_ms.value_or(0)) + " in " +
                     std::to_string(position);
  for (const auto& [quota, amount] : description.parts)
    line += " " + std::string(quota) + "=" + std::to_string(amount);
  return line;
}

class Search : public testing::Test {
 protected:
  static constexpr std::uint32_t kSlots = 64;
  static constexpr std::uint32_t kQuotas = 4;

  Search() {
    record(SegmentStarted{.quotas = kQuotas, .slots = kSlots, .key_chunks = 1, .journals = 1, .pages = 1});
    for (std::uint32_t quota = 0; quota < kQuotas; ++quota) open(quota);
  }

  void record(const Event& event) {
    ledger_state_.apply(event, now_ms_);
    encoder_.add(event);
  }
  void open(std::uint32_t quota) {
    ++serial_;
    record(QuotaOpened{quota, kNoParent, serial_, "q" + std::to_string(serial_)});
  }
  RecordedId reserve(std::uint32_t slot, std::uint32_t quota = 0, std::uint64_t age_ms = 0) {
    const RecordedId id{slot, ++serial_, now_ms_ - age_ms};
    record(Reserved{.id = id, .ttl_ms = 500, .items = {{quota, 1, serial_}}});
    return id;
  }
  void end_frame(std::uint64_t then_ms = 1) {
    if (!encoder_.empty()) {
      writer_.append(encoder_.payload(), static_cast<std::int64_t>(now_ms_));
      if (checkpoint_) checkpoint_->add_frame(encoder_.payload());
    }
    encoder_.clear();
    ASSERT_TRUE(writer_.flush());
    now_ms_ += then_ms;
  }
  // The frames from here to the file's end are repeated in the next one's checkpoint.
  void begin_checkpoint() {
    end_frame(0);
    if (!checkpoint_) checkpoint_.emplace(ledger_state_, Keys());
  }
  void end_file(std::uint64_t then_ms = 100) {
    begin_checkpoint();
    writer_.rotate(checkpoint_->advance(SIZE_MAX).value(), static_cast<std::int64_t>(now_ms_));
    checkpoint_.reset();
    end_frame(then_ms);
  }
  void add_pairs(int pairs) {
    while (pairs-- > 0) {
      reserve(0);
      record(Ended{0, SettlementKind::committed, now_ms_, {1}});
    }
    end_frame();
  }
  void add_files(int files) {
    for (; files > 0; --files) {
      add_pairs(3);
      end_file();
    }
  }

  // The higher a slot, the longer its holds live.
  void add_random_event(std::mt19937& random) {
    const std::uint32_t slot = 1 + random() % (1 + random() % (1 + random() % (kSlots - 1)));
    const std::uint32_t quota = random() % kQuotas;
    const LiveHold* const hold = ledger_state_.hold(slot);
    const unsigned choice = random() % 20;
    if (choice == 0) {
      record(ClockSet{static_cast<std::int64_t>(random() % 1000)});
    } else if (choice == 1 && ledger_state_.account(kQuotas - 1).holds == 0) {
      record(QuotaEvicted{kQuotas - 1});
      open(kQuotas - 1);
    } else if (choice == 2 && !expired_.empty()) {
      record(Charged{expired_.front(), {{0, 1, 7}}, {7}});
      charged_.push_back(expired_.front());
      expired_.pop_front();
    } else if (hold == nullptr && choice < 8) {
      ids_.push_back(reserve(slot, quota));
      record(Consumed{now_ms_, {quota, 1, 9}});
      record(Ended{slot, SettlementKind::committed, now_ms_, {4}});
    } else if (hold == nullptr) {
      ids_.push_back(
          reserve(slot, slot < 3 ? quota : quota % (kQuotas - 1), choice == 8 ? random() % 900 : 0));
    } else if (choice < 10) {
      record(Extended{slot, now_ms_ + 1000 + ++serial_});
    } else if (choice < 13 && hold->items[0].quota == 0) {
      expired_.push_back({slot, hold->generation, hold->created_ms});
      record(Ended{slot, SettlementKind::expired, now_ms_});
    } else {
      record(Ended{slot, SettlementKind::committed, now_ms_, {choice}});
    }
  }

  Index fresh_index() { return Index(kLedger, {}, disk_); }
  static void catch_up(Index& index) {
    ASSERT_TRUE(index.catch_up(std::chrono::steady_clock::time_point::max()));
  }

  // By a replay of the whole ledger.
  void expect_the_answers_of_a_replay(Index& index) {
    std::map<std::uint32_t, std::vector<std::string>> lines;
    std::map<std::uint32_t, std::tuple<std::string, std::string, std::int64_t>> fates;
    std::map<std::uint32_t, std::uint64_t> deadlines;
    History history(kLedger, disk_);
    while (history.next([&](const Event& event, const LedgerState& ledger_state, const log::Frame& frame) {
      const std::optional<EventDescription> description = description_of(event, ledger_state, frame.time_ms);
      if (!description || !description->hold) return;
      const std::uint32_t serial = description->hold->generation;
      lines[serial].push_back(line_of(*description, frame.end));
      if (description->until_wall_ms)
        deadlines[serial] = *description->until_wall_ms - ledger_state.wall_less_steady_ms();
      if (description->kind != "charge" && description->kind != "extend")
        fates[serial] = {std::string(description->kind), std::string(description->parts[0].quota),
                         description->parts[0].amount};
    })) {
    }
    for (const RecordedId& id : ids_) {
      const std::optional<HoldOutcome> hold_outcome = find_outcome(index, id);
      ASSERT_TRUE(hold_outcome) << id.generation;
      const char* const kind = !hold_outcome->settlement                             ? "reserve"
                               : hold_outcome->settlement == SettlementKind::expired ? "expire"
                                                                                     : "commit";
      const auto amount = static_cast<std::int64_t>(hold_outcome->used.empty() ? hold_outcome->items[0].amount
                                                                               : hold_outcome->used[0]);
      ASSERT_EQ(std::tuple(std::string(kind), hold_outcome->names.at(0), amount), fates.at(id.generation));
      ASSERT_EQ(hold_outcome->deadline_ms, deadlines.at(id.generation));
      ASSERT_EQ(find_late_charge(index, *hold_outcome).has_value(), std::ranges::count(charged_, id) == 1);
      std::vector<std::string> told;
      tell_hold(index, id, [&](const EventDescription& description, log::Position at) {
        told.push_back(line_of(description, at));
      });
      ASSERT_EQ(told, lines.at(id.generation));
      ASSERT_FALSE(find_outcome(index, {id.slot, id.generation + 1'000'000, id.created_ms}));
    }
  }

  log::CrashableDisk disk_;
  log::Writer writer_{disk_, log::recover(disk_, kLedger, [](const log::Frame&) {}, {7, 0}).state};
  LedgerState ledger_state_;
  Encoder encoder_;
  std::optional<CheckpointBuilder> checkpoint_;
  std::uint64_t now_ms_ = 1'000'000;
  std::uint32_t serial_ = 0;
  std::vector<RecordedId> ids_;
  std::vector<RecordedId> charged_;
  std::deque<RecordedId> expired_;
};

TEST_F(Search, AgreesWithAReplayWhetherTheIndexIsGrowingStoredMissingOrDamaged) {
  std::mt19937 random(1);
  end_frame();
  Index growing = fresh_index();
  for (int frame = 1; frame <= 100; ++frame) {
    for (int event = 0; event < 6; ++event) add_random_event(random);
    frame % 4 == 0 ? end_file() : end_frame();
    if (frame % 5 == 0) begin_checkpoint();
    if (frame % 3 == 0) growing.of_file(growing.files().newest, Index::Reach::end);
  }
  ASSERT_GT(charged_.size(), 3);
  expect_the_answers_of_a_replay(growing);
  catch_up(growing);
  Index stored = fresh_index();
  expect_the_answers_of_a_replay(stored);

  const std::string victim = "/data/index/0000000009.idx";
  const std::vector<std::byte> sound = disk_.contents(victim);
  disk_.contents(victim).back() ^= std::byte{1};
  disk_.contents("/data/index/0000000010.idx") = sound;
  disk_.contents("/data/index/0000000011.idx").resize(100);
  Index damaged = fresh_index();
  expect_the_answers_of_a_replay(damaged);
  catch_up(damaged);
  EXPECT_EQ(disk_.contents(victim), sound);
}

TEST_F(Search, ReadsAboutAsMuchAtThirtyTimesTheHistory) {
  const auto cost_after = [&](int files) {
    const RecordedId id = reserve(5);
    add_files(files);
    record(Ended{5, SettlementKind::expired, now_ms_});
    add_files(files);
    Index index = fresh_index();
    catch_up(index);
    const std::uint64_t before = disk_.operations();
    EXPECT_EQ(find_late_charge(index, find_outcome(index, id).value()), std::nullopt);
    EXPECT_FALSE(find_outcome(index, {5, 0, id.created_ms}));
    return disk_.operations() - before;
  };
  const std::uint64_t short_history = cost_after(10);
  EXPECT_LT(cost_after(300), 3 * short_history);
}

TEST_F(Search, DecodesOnlyTheBlocksOfAFileThatHaveTheHold) {
  const RecordedId id = reserve(5);
  for (int frame = 0; frame < 6; ++frame) add_pairs(17'000);
  record(Ended{5, SettlementKind::released, now_ms_});
  end_file();
  Index index = fresh_index();
  catch_up(index);
  std::vector<std::byte>& bytes = disk_.contents(log::file_path(kLedger, 1));
  bytes[bytes.size() / 2] ^= std::byte{1};
  EXPECT_EQ(find_outcome(index, id).value().settlement, SettlementKind::released);
  disk_.remove("/data/index/0000000001.idx");
  Index unindexed = fresh_index();
  EXPECT_THROW(find_outcome(unindexed, id), log::Corrupt);
}

TEST_F(Search, AHoldOutlastsTheFileOfItsReserveAndIndexesGoWithTheirFiles) {
  const RecordedId ended = reserve(4);
  const RecordedId id = reserve(5, 2);
  record(Ended{4, SettlementKind::released, now_ms_});
  add_files(5);
  Index index = fresh_index();
  catch_up(index);
  record(Ended{5, SettlementKind::released, now_ms_});
  end_frame();
  ASSERT_EQ(log::prune(kLedger, {.keep_bytes = 0}, 0, disk_).files.size(), 5);
  EXPECT_THAT(find_outcome(index, id).value().names, testing::ElementsAre("q3"));
  EXPECT_FALSE(find_outcome(index, ended));
  catch_up(index);
  EXPECT_THAT(log::list_names(disk_, "/data/index"), testing::IsEmpty());
}

TEST_F(Search, AnSettlementAndAChargeThatOnlyACheckpointRepeatsAreFound) {
  const RecordedId id = reserve(1);
  begin_checkpoint();
  record(Ended{1, SettlementKind::expired, now_ms_});
  record(Charged{id, {{0, 1, 7}}, {7}});
  const RecordedId successor = reserve(1);
  end_file();
  add_files(3);
  ASSERT_EQ(disk_.remove(log::file_path(kLedger, 1)), 0);
  Index index = fresh_index();
  catch_up(index);
  EXPECT_FALSE(index.is_held_at_start(2, id));
  const HoldOutcome hold_outcome = find_outcome(index, id).value();
  EXPECT_EQ(hold_outcome.settlement, SettlementKind::expired);
  EXPECT_EQ(find_late_charge(index, hold_outcome), Amounts{7});
  EXPECT_EQ(find_outcome(index, successor).value().settlement, std::nullopt);
}

TEST_F(Search, ATimeLeadsToItsFileThoughTheClockHasStepped) {
  std::vector<log::Position> starts{0};
  const auto began_ms = static_cast<std::int64_t>(now_ms_);
  for (int file = 0; file < 20; ++file) {
    if (file == 10) record(ClockSet{-180'000});
    add_pairs(1);
    now_ms_ += 59'999;
    end_file(0);
    starts.push_back(writer_.file_position());
  }
  Index index = fresh_index();
  const auto minute = [&](std::int64_t number) { return began_ms + number * 60'000 + 30'000; };
  EXPECT_EQ(find_times(index, INT64_MIN, INT64_MAX).begin, 0);
  EXPECT_EQ(find_times(index, minute(3), INT64_MAX).begin, starts[3]);
  EXPECT_EQ(find_times(index, minute(9), INT64_MAX).begin, starts[9]) << "that minute came twice";
  EXPECT_EQ(find_times(index, minute(15), INT64_MAX).begin, starts[18]);
  EXPECT_EQ(find_times(index, INT64_MIN, minute(9)).end - find_times(index, INT64_MIN, minute(3)).end,
            starts[13] - starts[4]);
}

TEST(IndexFile, HasTheGoldenBytes) {
  const std::string golden = ALLOT_SOURCE_DIR "/tests/unit/ledger/quota/golden/";
  const auto bytes_of = [&](const char* name) {
    std::ifstream file(golden + name, std::ios::binary);
    const std::string text(std::istreambuf_iterator<char>(file), {});
    const auto bytes = std::as_bytes(std::span(text));
    return std::vector(bytes.begin(), bytes.end());
  };
  log::CrashableDisk disk;
  log::Writer writer(disk, log::recover(disk, kLedger, [](const log::Frame&) {}, {7, 0}).state);
  writer.rotate(std::vector<std::vector<std::byte>>{bytes_of("checkpoint-1.bin")}, 1);
  writer.flush();
  writer.append(bytes_of("events-1.bin"), 2);
  writer.flush();
  writer.rotate(std::vector<std::vector<std::byte>>{bytes_of("checkpoint-1.bin")}, 3);
  writer.flush();
  Index(kLedger, {}, disk).catch_up(std::chrono::steady_clock::time_point::max());
  const std::vector<std::byte>& made = disk.contents("/data/index/0000000002.idx");
  if (std::getenv("ALLOT_WRITE_GOLDEN") != nullptr) {
    std::ofstream(golden + "index-1.bin", std::ios::binary)
        .write(reinterpret_cast<const char*>(made.data()), std::ssize(made));
  }
  EXPECT_EQ(made, bytes_of("index-1.bin"));
}

}  // namespace
}  // namespace allot::ledger
