#include <set>

#include "ledger/log/backup.hpp"
#include "ledger/upkeep/compressor.hpp"
#include "ledger/upkeep/prune.hpp"
#include "ledger/upkeep/salvage.hpp"
#include "tests/unit/ledger/log/support.hpp"

namespace allot::log {
namespace {

class LogUpkeep : public testing::Test {
 protected:
  LogUpkeep() { write_files(disk, 4); }

  // Interrupts `action` by a power cut at each of its operations, and shows `check` each disk that results.
  void cut_power_throughout(const std::function<void(CrashableDisk&)>& action,
                            const std::function<void(CrashableDisk&)>& check) {
    for (std::uint64_t delay = 0, struck = 1; struck > 0; ++delay) {
      CrashableDisk dying = disk;
      dying.fail_operation(dying.operations() + delay, CrashableDisk::Fault::death);
      try {
        action(dying);
      } catch (const std::system_error& error) {
        EXPECT_EQ(error.code().value(), EIO);
      }
      struck = dying.faults_struck();
      for (std::uint64_t seed = 0; seed < 3; ++seed) {
        CrashableDisk after = dying;
        after.lose_power(delay * 3 + seed);
        check(after);
      }
    }
  }

  CrashableDisk disk;
};

TEST_F(LogUpkeep, PrunesByAgeOnlyFilesThatEndedLongEnoughAgo) {
  EXPECT_TRUE(prune(dir, {}, 1'000'000, disk).files.empty());
  EXPECT_THAT(prune(dir, {.keep_for = std::chrono::seconds(2)}, 4500, disk).files,
              ElementsAre(file_path(dir, 1)));
  EXPECT_THAT(list_files(disk, dir), ElementsAre(2, 3, 4));
}

TEST_F(LogUpkeep, PrunesBySizeOldestFirst) {
  prune(dir, {.keep_bytes = file_bytes(disk, 3).size() + file_bytes(disk, 4).size()}, 0, disk);
  EXPECT_THAT(list_files(disk, dir), ElementsAre(3, 4));
}

TEST_F(LogUpkeep, KeepsFromAPosition) {
  prune(dir, {.keep_bytes = 0, .keep_from_position = file_bytes(disk, 1).size() + 1}, 0, disk);
  EXPECT_THAT(list_files(disk, dir), ElementsAre(2, 3, 4));
}

TEST_F(LogUpkeep, KeepsTheOldFileUntilTheNewCheckpointIsSynced) {
  Writer writer = open_writer(disk);
  disk.hold({.syncs = true});
  writer.rotate(checkpoint({"s5"}), 5000);
  writer.poll();
  prune(dir, {.keep_bytes = 0}, 0, disk);
  EXPECT_THAT(list_files(disk, dir), ElementsAre(4, 5));
  writer.flush();
  prune(dir, {.keep_bytes = 0}, 0, disk);
  EXPECT_THAT(list_files(disk, dir), ElementsAre(5));
}

TEST_F(LogUpkeep, ArchivesEveryFileWhereverThePowerFails) {
  const auto archive = [](CrashableDisk& on) {
    prune(dir, {.keep_bytes = 0, .archive_dir = "/cold/store"}, 0, on);
  };
  cut_power_throughout(archive, [&](CrashableDisk& after) {
    EXPECT_EQ(history(after).back(), "b4");
    archive(after);
    EXPECT_THAT(history(after, "/cold/store"), ElementsAre("a1", "b1", "s2", "a2", "b2", "s3", "a3", "b3"));
    EXPECT_THAT(list_files(after, dir), ElementsAre(4));
  });
}

TEST_F(LogUpkeep, RefusesAnArchiveThatWouldLoseFiles) {
  write_files(disk, 1, "/taken", 8);
  EXPECT_THROW(prune(dir, {.keep_bytes = 0, .archive_dir = "/taken"}, 0, disk), std::runtime_error);
  EXPECT_THROW(prune(dir, {.keep_bytes = 0, .archive_dir = dir}, 0, disk), std::runtime_error);
  EXPECT_THAT(list_files(disk, dir), ElementsAre(1, 2, 3, 4));
}

TEST_F(LogUpkeep, SalvageLeavesASoundLogAlone) { EXPECT_TRUE(salvage(dir, disk).set_aside.empty()); }

TEST_F(LogUpkeep, SalvageCutsTheNewestFileAndKeepsItsBytes) {
  damage(disk, 4, "b4");
  const auto damaged = file_bytes(disk, 4);
  const auto report = salvage(dir, disk);
  ASSERT_EQ(report.set_aside.size(), 1);
  EXPECT_EQ(disk.contents(report.set_aside[0].kept_as), damaged);
  EXPECT_EQ(report.set_aside[0].offset + report.set_aside[0].bytes, damaged.size());
  EXPECT_THAT(replayed(disk), ElementsAre("s4", "a4"));

  EXPECT_TRUE(open_writer(disk).flush());
  damage(disk, 4, "a4");
  EXPECT_EQ(salvage(dir, disk).set_aside.at(0).kept_as, file_path(dir, 4) + ".damaged-2");
}

TEST_F(LogUpkeep, SalvageFallsBackFromADamagedCheckpoint) {
  damage(disk, 4, "s4");
  EXPECT_EQ(salvage(dir, disk).set_aside.size(), 1);
  EXPECT_THAT(replayed(disk), ElementsAre("s3", "a3", "b3"));
}

TEST_F(LogUpkeep, SalvageKeepsTheNewestStateWhenAnOldFileIsDamaged) {
  damage(disk, 2, "a2");
  EXPECT_EQ(salvage(dir, disk).set_aside.size(), 2);
  EXPECT_THAT(history(disk), ElementsAre("s3", "a3", "b3", "s4", "a4", "b4"));
}

TEST_F(LogUpkeep, SalvageChangesNothingWithoutASoundBeginning) {
  prune(dir, {.keep_bytes = 0}, 0, disk);
  damage(disk, 4, "s4");
  EXPECT_THAT([&] { salvage(dir, disk); }, ThrowsMessage<Corrupt>(HasSubstr("restore a backup")));
  EXPECT_THAT(list_names(disk, dir), ElementsAre(file_name(4)));
}

TEST_F(LogUpkeep, SalvageCanBeRepeatedWhereverThePowerFails) {
  for (const auto& [number, payload] : {std::pair(1, "a1"), {3, "b3"}, {4, "s4"}}) {
    damage(disk, number, payload);
    File file(disk, file_path(dir, number), Disk::Mode::write);
    file.copy_range(file, 0, file.size());
    file.sync();
  }
  cut_power_throughout([](CrashableDisk& on) { salvage(dir, on); },
                       [&](CrashableDisk& after) {
                         salvage(dir, after);
                         EXPECT_THAT(history(after), ElementsAre("s2", "a2", "b2", "s3", "a3"));
                         EXPECT_EQ(after.contents(file_path(dir, 3) + ".damaged"), file_bytes(disk, 3));
                       });
}

TEST_F(LogUpkeep, BackupRestoresWheneverTheLogRotatesAndIsPruned) {
  std::set<Texts> restored;
  for (std::uint64_t delay = 0, acted = 1; acted > delay; ++delay) {
    CrashableDisk live = disk;
    Writer writer = open_writer(live);
    live.before_operation(live.operations() + delay, [&] {
      ++acted;
      writer.rotate(checkpoint({"s5"}), 5000);
      writer.flush();
      prune(dir, {.keep_bytes = 0}, 0, live);
    });
    backup(dir, "/copy", live);
    if (acted == delay + 1) break;
    live.lose_power(delay);
    restored.insert(replayed(live, "/copy"));
    EXPECT_FALSE(history(live, "/copy").empty());
  }
  EXPECT_THAT(restored, ElementsAre(Texts{"s4", "a4", "b4"}, Texts{"s5"}));
}

TEST_F(LogUpkeep, AnInterruptedBackupNeverPassesForAWholeOne) {
  cut_power_throughout([](CrashableDisk& on) { backup(dir, "/copy", on); },
                       [&](CrashableDisk& after) {
                         if (is_unfinished_backup("/copy", after)) {
                           EXPECT_THROW(replayed(after, "/copy"), std::runtime_error);
                           EXPECT_EQ(backup(dir, "/copy", after).files, 4);
                         }
                         Texts names;
                         after.list("/copy", names);
                         EXPECT_TRUE(names.empty() || history(after, "/copy") == history(disk));
                       });
}

TEST_F(LogUpkeep, BackupRefusesDamageAndAnOccupiedTarget) {
  EXPECT_THAT([&] { backup(dir, dir, disk); }, ThrowsMessage<std::runtime_error>(HasSubstr("already holds")));
  damage(disk, 2, "a2");
  EXPECT_THROW(backup(dir, "/copy", disk), Corrupt);
}

void compress_all(Disk& disk, const std::string& directory = dir) {
  ASSERT_TRUE(Compressor(directory, disk).run([] { return true; }));
}

std::vector<std::uint64_t> compressed_files(Disk& disk, const std::string& directory = dir) {
  std::vector<std::uint64_t> numbers = list_files(disk, directory);
  std::erase_if(numbers, [&](std::uint64_t number) {
    return !Contents(File(disk, file_path(directory, number), Disk::Mode::read)).is_compressed();
  });
  return numbers;
}

// Two files of several chunks each, and a third that is the newest.
void write_large_files(Disk& disk, const std::string& directory) {
  Writer writer = open_writer(disk, directory);
  for (int frame = 0; frame < 600; ++frame) {
    writer.append(bytes(std::to_string(frame) + std::string(1000 + frame, 'x')), frame);
    if (frame % 300 == 299) writer.rotate(checkpoint({"state"}), frame);
    if (frame % 100 == 99) writer.flush();
  }
}

TEST_F(LogUpkeep, CompressionLosesNothingWhereverThePowerFails) {
  const Texts before = history(disk);
  cut_power_throughout([](CrashableDisk& on) { compress_all(on); },
                       [&](CrashableDisk& after) {
                         EXPECT_EQ(history(after), before);
                         compress_all(after);
                         EXPECT_THAT(compressed_files(after), ElementsAre(1, 2, 3));
                         EXPECT_EQ(history(after), before);
                       });
}

TEST_F(LogUpkeep, CompressionSparesTheOldFileUntilTheNewCheckpointIsSynced) {
  Compressor compressor(dir, disk);
  Writer writer = open_writer(disk);
  disk.hold({.syncs = true});
  writer.rotate(checkpoint({"s5"}), 5000);
  writer.poll();
  compressor.run([] { return true; });
  EXPECT_THAT(compressed_files(disk), ElementsAre(1, 2, 3));
  disk.hold({});
  ASSERT_TRUE(writer.flush());
  compressor.run([] { return true; });
  EXPECT_THAT(compressed_files(disk), ElementsAre(1, 2, 3, 4));
}

TEST_F(LogUpkeep, CompressionNeverBringsAPrunedFileBack) {
  for (int steps = 0; steps < 9; ++steps) {
    CrashableDisk live = disk;
    Compressor compressor(dir, live);
    compressor.run([left = steps]() mutable { return left-- > 0; });
    prune(dir, {.keep_bytes = 0}, 0, live);
    EXPECT_TRUE(compressor.run([] { return true; }));
    EXPECT_THAT(list_names(live, dir), ElementsAre(file_name(4)));
  }
}

TEST_F(LogUpkeep, CompressionOnAFullDiskLeavesNoDraftAndResumes) {
  Compressor compressor(dir, disk);
  compressor.run([left = 1]() mutable { return left-- > 0; });
  disk.set_full(true);
  EXPECT_THROW(compressor.run([] { return true; }), std::system_error);
  EXPECT_EQ(list_names(disk, dir).size(), 4);
  disk.set_full(false);
  compressor.run([] { return true; });
  EXPECT_THAT(compressed_files(disk), ElementsAre(1, 2, 3));
}

TEST_F(LogUpkeep, CompressedFilesAreBackedUpArchivedAndWrittenToAgainAfterASalvage) {
  const Texts before = history(disk);
  make_directories(disk, "/cold");
  copy_file(disk, File(disk, file_path(dir, 1), Disk::Mode::read), file_path("/cold", 1));
  compress_all(disk);
  backup(dir, "/copy", disk);
  EXPECT_EQ(history(disk, "/copy"), before);
  prune("/copy", {.keep_bytes = 0, .archive_dir = "/cold"}, 0, disk);
  EXPECT_THAT(compressed_files(disk, "/cold"), ElementsAre(2, 3));
  EXPECT_EQ(history(disk, "/cold").size(), 8);

  damage(disk, 4, "s4");
  salvage(dir, disk);
  Writer writer = open_writer(disk);
  writer.append(bytes("c3"), 3300);
  ASSERT_TRUE(writer.flush());
  EXPECT_THAT(replayed(disk), ElementsAre("s3", "a3", "b3", "c3"));
}

TEST_F(LogUpkeep, NoDamageToACompressedFileIsReadAsHistory) {
  const Texts before = history(disk);
  compress_all(disk);
  std::size_t reported = 0;
  for (std::byte& byte : file_bytes(disk, 2)) {
    byte ^= std::byte{0x10};
    try {
      EXPECT_EQ(history(disk), before);  // zstd ignores a few of its own bits
    } catch (const Corrupt& found) {
      EXPECT_EQ(found.file(), file_path(dir, 2));
      ++reported;
    }
    byte ^= std::byte{0x10};
  }
  EXPECT_GT(reported + 8, file_bytes(disk, 2).size());
}

TEST(CompressedFile, IsSmallerAndReadAtAnyPositionAndByZstd) {
  const TempFolder folder;
  const std::string ledger = folder / "ledger";
  write_large_files(*open_disk(IoChoice::pwrite).disk, ledger);
  std::map<Position, std::string> frames;
  Reader reader(ledger);
  while (const auto frame = reader.next()) frames[frame->position] = text(frame->payload);
  const std::string first = file_path(ledger, 1);
  std::filesystem::copy_file(first, folder / "plain");
  compress_all(local_disk(), ledger);
  EXPECT_THAT(compressed_files(local_disk(), ledger), ElementsAre(1, 2));
  EXPECT_LT(std::filesystem::file_size(first) * 10, std::filesystem::file_size(folder / "plain"));
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame)
    ASSERT_EQ(text(reader.read_at(frame->first).payload), frame->second);
  // NOLINTNEXTLINE(concurrency-mt-unsafe, cert-env33-c)
  EXPECT_EQ(std::system(("zstd -dc <'" + first + "' | cmp - '" + folder / "plain" + "'").c_str()), 0);
}

// Another zstd may write other bytes, so the golden file is only read.
TEST(CompressedFile, TheGoldenOneReadsAsItsOriginal) {
  const auto all_of = [](const std::string& name) {
    Contents contents(
        File(local_disk(), ALLOT_SOURCE_DIR "/tests/unit/ledger/log/golden/" + name, Disk::Mode::read));
    std::vector<std::byte> all(contents.size());
    contents.read(0, all);
    return std::pair(contents.is_compressed(), all);
  };
  EXPECT_EQ(all_of("compressed-1.bin"), std::pair(true, all_of(file_name(1)).second));
}

}  // namespace
}  // namespace allot::log
