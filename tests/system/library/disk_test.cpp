#include "tests/system/library/sandbox.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

namespace allot::harness {
namespace {

class LedgerDisk : public testing::Test {
 protected:
  static std::string config(const std::string& ledger) {
    return std::string(kThreeLevels) + "[ledger]\n" + ledger;
  }

  [[nodiscard]] Path ledger_dir() const { return Path(daemon.data_dir()) / "ledger"; }
  static std::vector<Path> files_in(const Path& folder) {
    std::vector<Path> files;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() == ".log") files.push_back(entry);
    }
    std::ranges::sort(files);
    return files;
  }

  // Enough, with small files, to start a new one.
  void spend_a_batch() {
    const Client client = connect_to(daemon);
    const Quota quota = client.quota("p/t/x");
    for (int count = 0; count < 3000; ++count, ++spent)
      ASSERT_EQ(client.consume(quota, 1).status(), Status::ok);
    ASSERT_TRUE(client.sync());
  }

  void expect_to_fail_closed_until(const std::function<void()>& make_room) {
    const Client client = connect_to(daemon);
    const Quota quota = client.quota("p/t/x");
    Hold hold = client.reserve(quota, 1, {.ttl = 1h}).value();
    Status status = Status::ok;
    for (; (status = client.consume(quota, 1).status()) == Status::ok; ++spent) {
    }
    EXPECT_EQ(status, Status::unavailable);
    EXPECT_THAT(daemon.ask({"consume", "p", "1"}), Has(R"({"status":"unavailable", "cause":"disk_full"})"));
    EXPECT_EQ(client.sync().status(), Status::unavailable);
    EXPECT_THAT(daemon.ask({"status"}), Has(R"({"status":"unavailable"})"));
    EXPECT_THAT(daemon.log(), HasSubstr("refusing reserves until the ledger has room"));
    EXPECT_TRUE(hold.commit());
    make_room();
    EXPECT_TRUE(eventually([&] { return client.consume(quota, 1).has_value(); }));
    EXPECT_TRUE(settles_at(daemon, "p", {spent + 2, 0}));
  }

  static void flip_byte(const Path& file, std::size_t offset) {
    std::string bytes = read_file(file);
    bytes.at(offset) ^= 1;
    write_file(file, bytes);
  }

  Daemon daemon{config("file_size = '4KiB'\n")};
  std::uint64_t spent = 0;
};

TEST_F(LedgerDisk, AFullDiskFailsClosedAndResumesWhenThereIsRoom) {
  if (const auto why = namespaces_refused(CLONE_NEWNS)) GTEST_SKIP() << *why;
  daemon.stop();
  in_child([&] {
    enter_namespaces(CLONE_NEWNS);
    const Tmpfs disk(daemon.data_dir(), "16m");
    const Path filler = Path(daemon.data_dir()) / "filler";
    write_file(filler, std::string((16 << 20) - (64 << 10), 'x'));
    daemon.start();
    expect_to_fail_closed_until([&] { std::filesystem::remove(filler); });
    daemon.kill();
  });
}

TEST_F(LedgerDisk, AWriteThatTheKernelCutsShortIsFinishedLater) {
  daemon.stop();
  daemon.write_config(config("io = 'pwrite'\n"));
  daemon.start();
  const auto limit_file_size = [&](rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  limit_file_size(20'001);
  expect_to_fail_closed_until([&] {
    EXPECT_EQ(std::filesystem::file_size(files_in(ledger_dir()).back()), 20'001);
    limit_file_size(RLIM_INFINITY);
  });
}

TEST_F(LedgerDisk, AFailedSyncIsNeverRetriedOrCalledDurable) {
  daemon.stop();
  daemon.write_config(config("io = 'pwrite'\nsync_interval = '1h'\n"));
  in_child([&] {
    SystemCallGate syncs(SYS_fdatasync);
    daemon.start();
    const Client client = connect_to(daemon);
    const Quota quota = client.quota("p");
    ASSERT_TRUE(client.consume(quota, 1) && client.sync());
    syncs.fail_with(EIO);
    ASSERT_TRUE(client.consume(quota, 20));
    EXPECT_EQ(client.sync().status(), Status::unavailable);
    const Finished end = daemon.process().wait();
    EXPECT_EQ(end.code, 3);
    EXPECT_THAT(end.err, HasSubstr("the ledger has failed"));
    EXPECT_EQ(syncs.failures(), 1);
    EXPECT_EQ(client.consume(quota, 300).status(), Status::unavailable);
  });
  daemon.start();
  EXPECT_TRUE(settles_at(daemon, "p", {21, 0}));
}

TEST_F(LedgerDisk, ASyncPointCoversWhatCameBeforeItAndNoMore) {
  daemon.stop();
  daemon.write_config(config("io = 'pwrite'\nsync_interval = '1h'\n"));
  in_child([&] {
    SystemCallGate syncs(SYS_fdatasync);
    daemon.start();
    const Client client = connect_to(daemon);
    const Quota quota = client.quota("p");
    ASSERT_TRUE(client.consume(quota, 1));
    const SyncPoint first = client.begin_sync();
    std::thread([&] { EXPECT_EQ(client.sync(first).status(), Status::ok); }).join();
    syncs.fail_with(EIO);
    ASSERT_TRUE(client.consume(quota, 20));
    const SyncPoint second = client.begin_sync();
    EXPECT_EQ(daemon.process().wait().code, 3);  // so it began a sync, though nobody waited
    EXPECT_EQ(client.sync(first).status(), Status::ok);
    EXPECT_EQ(client.sync(second).status(), Status::unavailable);
  });
}

TEST_F(LedgerDisk, ADaemonWhoseSyncsFailNeverServes) {
  spend_a_batch();
  daemon.kill();
  daemon.write_config(config("io = 'pwrite'\n"));
  in_child([&] {
    fail_system_call(SYS_fdatasync, EIO);
    const Finished start = daemon.launch().wait();
    EXPECT_NE(start.code, 0);
    EXPECT_THAT(start.err, testing::AllOf(HasSubstr("Input/output error"), Not(HasSubstr("ready on"))));
  });
  daemon.start();
  EXPECT_TRUE(settles_at(daemon, "p", {spent, 0}));
}

TEST_F(LedgerDisk, ZerosOrGarbageAtTheEndAreCutAndReported) {
  for (const char filling : {'\0', '\xf7'}) {
    spend_a_batch();
    daemon.stop();
    const Path newest = files_in(ledger_dir()).back();
    const std::string place =
        newest.string() + " at offset " + std::to_string(std::filesystem::file_size(newest));
    std::ofstream(newest, std::ios::app | std::ios::binary) << std::string(5000, filling);
    daemon.start();
    EXPECT_THAT(daemon.log(), HasSubstr("cut a torn tail of 5000 bytes from " + place));
    EXPECT_TRUE(settles_at(daemon, "p", {spent, 0}));
  }
}

TEST_F(LedgerDisk, AFlippedByteRefusesTheStartUntilItIsSalvaged) {
  daemon.stop();
  daemon.write_config(kThreeLevels);
  daemon.start();
  const Client client = connect_to(daemon);
  spend_a_batch();
  const Path file = files_in(ledger_dir()).back();
  const std::size_t sound_bytes = std::filesystem::file_size(file);
  const std::uint64_t sound_spending = spent;
  spend_a_batch();
  daemon.kill();
  flip_byte(file, sound_bytes + 50);
  const std::string damaged = read_file(file);

  const Finished start = daemon.launch().wait();
  EXPECT_EQ(start.code, 1);
  EXPECT_THAT(start.err, HasSubstr(file.string() + " is corrupt at offset " + std::to_string(sound_bytes)));
  const Json salvaged = daemon.ask({"ledger", "salvage", "--data-dir", daemon.data_dir()});
  EXPECT_TRUE(read_file(salvaged.at("set_aside").at(0).at("kept_as").get<std::string>()) == damaged);
  daemon.start();
  // The segment that this client kept is ahead of the ledger, and must not be taken up.
  EXPECT_EQ(counted(client, "p"), (Figures{sound_spending, 0}));
  EXPECT_TRUE(settles_at(daemon, "p", {sound_spending, 0}));
}

TEST_F(LedgerDisk, OldFilesGoToTheArchiveAndHoldsAndKeysOutlastThem) {
  const Path archive = daemon.folder().path() / "archive/ledger";
  daemon.write_config(config("file_size = '4KiB'\nkeep_size = '16KiB'\narchive = '" + archive.string() +
                             "'\ncompress = false\n"));
  daemon.restart();
  const std::string id = daemon.ask({"reserve", "other", "5", "--ttl", "1h", "--key", "k"}).at("id");
  while (files_in(ledger_dir()).back().filename() < "0000000012.log") spend_a_batch();
  ASSERT_TRUE(eventually([&] { return files_in(ledger_dir()).front().filename() > "0000000005.log"; }));
  daemon.stop();
  daemon.start();
  EXPECT_EQ(daemon.ask({"reserve", "other", "5", "--key", "k"}).at("id"), id);
  EXPECT_THAT(daemon.ask({"commit", id}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(settles_at(daemon, "p", {spent, 0}));

  // The archive and the live files together are the whole history.
  daemon.stop();
  for (const Path& file : files_in(ledger_dir()))
    std::filesystem::copy(file, archive, std::filesystem::copy_options::skip_existing);
  const Words dump{"ledger", "dump", "--json", "--data-dir", archive.parent_path(), "--id", id};
  EXPECT_THAT(daemon.allot(dump).json_lines(), Has(R"([{"kind":"reserve"}, {"kind":"commit"}])"));
}

TEST_F(LedgerDisk, FilesPastTheirAgeAreRemoved) {
  daemon.write_config(config("file_size = '4KiB'\nkeep_for = '1s'\n"));
  daemon.restart();
  for (int batch = 0; batch < 3; ++batch) spend_a_batch();
  EXPECT_TRUE(eventually([&] { return files_in(ledger_dir()).front().filename() > "0000000002.log"; }));
  daemon.restart();
  EXPECT_TRUE(settles_at(daemon, "p", {spent, 0}));
}

TEST_F(LedgerDisk, ABackupUnderLoadRestoresBesideTheOldSegment) {
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");
  Hold hold = client.reserve(client.quota("other"), 5, {.ttl = 1h}).value();
  spend_a_batch();
  const Path copy = daemon.folder().path() / "copy";
  {
    const std::jthread load([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(50us))
        std::ignore = client.consume(quota, 1, {.ttl = 500ms});
    });
    ASSERT_THAT(daemon.ask({"ledger", "backup", "--data-dir", daemon.data_dir(), "--to", copy}),
                Has(R"({"exit":0})"));
  }
  const std::uint64_t synced_before = spent;
  spend_a_batch();
  daemon.stop();
  std::filesystem::remove_all(daemon.data_dir());
  std::filesystem::rename(copy, daemon.data_dir());
  const std::uint64_t in_backup = booked(daemon, "p").committed;
  EXPECT_GE(in_backup, synced_before);
  daemon.start();
  EXPECT_TRUE(settles_at(daemon, "p", {in_backup, 0}));
  EXPECT_TRUE(hold.commit());
  EXPECT_TRUE(settles_at(daemon, "other", {5, 0}));
}

}  // namespace
}  // namespace allot::harness
