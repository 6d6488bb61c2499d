#include <fstream>

#include "ledger/log/format.hpp"
#include "tests/unit/ledger/log/support.hpp"

namespace allot::log {
namespace {

Recovered recover_quietly(Disk& disk) {
  return recover(disk, dir, [](const Frame&) {});
}

std::optional<Corrupt> corruption(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Corrupt& corrupt) {
    return corrupt;
  }
}

TEST(LogRecovery, MakesANewLogOnlyOnce) {
  CrashableDisk disk;
  const Recovered first = recover_quietly(disk);
  disk.lose_power(1);
  const Recovered second = recover_quietly(disk);
  EXPECT_EQ(first.state.ledger_id, second.state.ledger_id);
  EXPECT_FALSE(second.torn_tail);
}

TEST(LogRecovery, ReadsOnlyTheNewestFile) {
  CrashableDisk disk;
  write_files(disk, 3);
  damage(disk, 2, "a2");
  EXPECT_THAT(replayed(disk), ElementsAre("s3", "a3", "b3"));
}

TEST(LogRecovery, CutsAndReportsZerosOrGarbageAtTheEnd) {
  for (const std::byte filler : {std::byte{0}, std::byte{0x5A}, std::byte{kFrameMarker[0]}}) {
    CrashableDisk disk;
    write_files(disk, 2);
    const std::size_t size = file_bytes(disk, 2).size();
    file_bytes(disk, 2).resize(size + 40'000, filler);
    const auto torn = recover_quietly(disk).torn_tail;
    ASSERT_TRUE(torn);
    EXPECT_EQ(std::tie(torn->file, torn->offset, torn->bytes), std::tuple(file_path(dir, 2), size, 40'000));
    EXPECT_EQ(file_bytes(disk, 2).size(), size);
  }
}

TEST(LogRecovery, DropsAFileWhoseCheckpointIsIncomplete) {
  CrashableDisk disk;
  write_files(disk, 1);
  Writer writer = open_writer(disk);
  disk.hold({.syncs = true});
  writer.rotate(checkpoint({"first part", "last part"}), 1);
  writer.poll();
  disk.kill_process(1);
  file_bytes(disk, 2).pop_back();
  Reader reader(dir, disk);
  reader.seek_file(writer.appended());
  EXPECT_EQ(text(reader.next()->payload), "a1");
  EXPECT_EQ(recover_quietly(disk).torn_tail->file, file_path(dir, 2));
  EXPECT_THAT(history(disk), ElementsAre("a1", "b1"));
}

TEST(LogRecovery, SealsWhatItFoundUnsealed) {
  CrashableDisk disk;
  open_writer(disk).append(bytes("one"), 1);
  EXPECT_TRUE(open_writer(disk).flush());
  damage(disk, 1, "one");
  EXPECT_THROW(replayed(disk), Corrupt);
}

TEST(LogRecovery, ChangesNothingWhenTheVisitorThrows) {
  CrashableDisk disk;
  write_files(disk, 1);
  file_bytes(disk, 1).resize(1000);
  EXPECT_THAT([&] { recover(disk, dir, [](const Frame& frame) { throw Corrupt(frame, "no such quota"); }); },
              ThrowsMessage<Corrupt>("/data/ledger/0000000001.log is corrupt at offset 72: no such quota"));
  EXPECT_EQ(file_bytes(disk, 1).size(), 1000);
}

TEST(LogRecovery, RefusesAnUnknownVersionNamingBoth) {
  CrashableDisk disk;
  write_files(disk, 2);
  FileHeader header{.version = 9, .number = 2};
  header.checksum = own_checksum(header);
  std::ranges::copy(bytes_of(header), file_bytes(disk, 2).begin());
  EXPECT_THAT([&] { replayed(disk); },
              ThrowsMessage<UnsupportedVersion>(AllOf(HasSubstr("version 9"), HasSubstr("version 1"))));
}

// All the payloads of `write_files` have two bytes, so the part that holds a byte begins at most this far
// back.
void expect_points_at(const std::optional<Corrupt>& corrupt, std::uint64_t number, std::size_t offset) {
  ASSERT_TRUE(corrupt) << "file " << number << ", offset " << offset;
  EXPECT_EQ(corrupt->file(), file_path(dir, number));
  EXPECT_LE(corrupt->offset(), offset);
  EXPECT_LT(offset - corrupt->offset(),
            offset < sizeof(FileHeader) ? sizeof(FileHeader) : sizeof(FrameHeader) + 2);
}

TEST(LogRecovery, FindsEveryFlippedByteOfSyncedHistory) {
  CrashableDisk sound;
  write_files(sound, 3);
  for (std::uint64_t number = 1; number <= 3; ++number) {
    const std::size_t size = file_bytes(sound, number).size();
    for (std::size_t offset = 0; offset < size; ++offset) {
      CrashableDisk disk = sound;
      file_bytes(disk, number)[offset] ^= std::byte{1} << (offset % 8);
      if (number == 3 && offset >= size - sizeof(FrameHeader)) {  // The final seal.
        EXPECT_THAT(replayed(disk), ElementsAre("s3", "a3", "b3"));
        continue;
      }
      expect_points_at(corruption([&] { history(disk); }), number, offset);
      if (number == 3) expect_points_at(corruption([&] { replayed(disk); }), number, offset);
    }
  }
}

TEST(LogRecovery, RefusesAnOnlyFileWhoseHeaderIsZeros) {
  CrashableDisk disk;
  write_files(disk, 1);
  std::ranges::fill(file_bytes(disk, 1), std::byte{0});
  expect_points_at(corruption([&] { replayed(disk); }), 1, 0);
}

TEST(LogRecovery, IsNotFooledByFramesInsideATornPayload) {
  CrashableDisk twin;
  write_files(twin, 3);
  CrashableDisk disk;
  open_writer(disk).append(file_bytes(twin, 1), 1);
  file_bytes(disk, 1)[sizeof(FileHeader)] = {};
  EXPECT_EQ(recover_quietly(disk).torn_tail->offset, sizeof(FileHeader));
}

TEST(LogRecovery, ScansHostileBytesInOnePass) {
  CrashableDisk disk;
  write_files(disk, 1);
  const FrameHeader decoy{.payload_bytes = 500'000};
  auto& file = file_bytes(disk, 1);
  while (file.size() < 1'000'000) file.insert(file.end(), bytes_of(decoy).begin(), bytes_of(decoy).end());
  const auto operations = disk.operations();
  EXPECT_TRUE(recover_quietly(disk).torn_tail);
  EXPECT_LT(disk.operations() - operations, 200);  // 20,000 decoys; 62 reads cover them.
}

TEST(LogFormat, ParsesAnyTruncationAsAPrefix) {
  CrashableDisk disk;
  write_files(disk, 2);
  const std::vector<std::byte> whole = file_bytes(disk, 2);
  const auto cut_to = [&](std::size_t size) {
    file_bytes(disk, 2).assign(whole.data(), whole.data() + size);
    return Scanner::open_if_present(disk, dir, 2).value();
  };
  Texts texts;
  for (std::size_t size = sizeof(FileHeader); size <= whole.size(); ++size) {
    texts.clear();
    Scanner file = cut_to(size);
    while (const auto frame = file.next()) {
      if (frame->kind != FrameKind::seal) texts.push_back(text(frame->payload));
    }
    EXPECT_LT(size - file.offset(), sizeof(FrameHeader) + 2);
    EXPECT_FALSE(file.proves_synced(file.position(), file.header().ledger_id));
  }
  EXPECT_THAT(texts, ElementsAre("s2", "a2", "b2"));
  EXPECT_FALSE(cut_to(10).has_header());
}

TEST(LogFormat, MatchesTheGoldenFiles) {
  const std::string golden = ALLOT_SOURCE_DIR "/tests/unit/ledger/log/golden";
  EXPECT_THAT(history(local_disk(), golden), ElementsAre("a1", "b1", "s2", "a2", "b2"));
  CrashableDisk disk;
  write_files(disk, 2);
  for (const std::uint64_t number : {1, 2}) {
    std::ostringstream stored;
    stored << std::ifstream(file_path(golden, number), std::ios::binary).rdbuf();
    EXPECT_EQ(text(file_bytes(disk, number)), stored.str());
  }
}

}  // namespace
}  // namespace allot::log
