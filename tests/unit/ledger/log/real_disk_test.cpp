#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "ledger/disk/file.hpp"
#include "ledger/log/backup.hpp"
#include "ledger/upkeep/prune.hpp"
#include "tests/unit/ledger/log/support.hpp"

namespace allot::log {
namespace {

// Runs `body`, assertions included, in a child process.
pid_t spawn(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  EXPECT_NO_THROW(body());
  std::fflush(stdout);
  ::_exit(testing::Test::HasFailure() ? 1 : 0);
}

int status_of(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

void refuse_system_call(std::uint32_t number, std::uint32_t error) {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(filter), filter};
  ASSERT_EQ(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

void expect_the_reference_bytes(Disk& disk, const std::string& directory) {
  CrashableDisk reference;
  write_files(reference, 3);
  write_files(disk, 3, directory);
  for (const std::uint64_t number : {1, 2, 3}) {
    const File file(disk, file_path(directory, number), Disk::Mode::read);
    std::vector<std::byte> stored(file.size());
    file.read(0, stored);
    EXPECT_EQ(stored, file_bytes(reference, number));
  }
}

class RealDisk : public testing::TestWithParam<IoChoice> {
 protected:
  void SetUp() override {
    const std::string refusal = open_disk(IoChoice::automatic).fallback_reason;
    if (GetParam() == IoChoice::uring && !refusal.empty()) GTEST_SKIP() << refusal;
  }

  // Appends the numbers from `next` on, rotating and syncing as it goes.
  static void count_on(Writer& writer, std::uint64_t& next) {
    writer.append(bytes(std::to_string(next) + std::string(next % 5000, ' ')), 1, next % 5 == 0);
    if (++next % 7 == 0) writer.request_sync();
    if (next % 50 == 0) writer.rotate(checkpoint({std::to_string(next - 1)}), 1);
    while (writer.written() < writer.appended() && writer.health() == Health::ok) {
      if (!writer.poll()) std::this_thread::yield();
    }
  }

  TempFolder folder;
  const std::string directory = folder / "ledger";
};

TEST_P(RealDisk, WritesTheSameBytesIntoPrivateFiles) {
  const auto opened = open_disk(GetParam());
  EXPECT_EQ(opened.disk->name(), GetParam() == IoChoice::uring ? "io_uring" : "pwrite");
  expect_the_reference_bytes(*opened.disk, directory);
  EXPECT_EQ(std::filesystem::status(directory).permissions(), std::filesystem::perms(0700));
  EXPECT_EQ(std::filesystem::status(file_path(directory, 3)).permissions(), std::filesystem::perms(0600));
}

TEST_P(RealDisk, ResumesAfterTheKernelCutAWriteShort) {
  const pid_t child = spawn([&] {
    const auto opened = open_disk(GetParam());
    Writer writer = open_writer(*opened.disk, directory);
    std::signal(SIGXFSZ, SIG_IGN);
    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit tight{1000, limit.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &tight);
    writer.append(bytes(std::string(5000, 'x')), 1, true);
    const bool flushed = writer.flush();
    ::setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT_FALSE(flushed);
    EXPECT_EQ(writer.health(), Health::out_of_space);
    EXPECT_TRUE(writer.flush());
  });
  EXPECT_EQ(status_of(child), 0);
  EXPECT_THAT(history(local_disk(), directory), ElementsAre(std::string(5000, 'x')));
}

TEST_P(RealDisk, KeepsAllThatWasWrittenWhenRestartedAtOnceAfterSigkill) {
  void* shared = ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& written = *new (shared) std::atomic<std::uint64_t>(0);
  std::uint64_t next = 0;
  for (std::uint64_t round = 1; round <= 8; ++round) {
    const pid_t child = spawn([&] {
      const File lock = lock_directory(directory);
      const auto opened = open_disk(GetParam());
      Writer writer = open_writer(*opened.disk, directory);
      for (; writer.health() == Health::ok; written = next) count_on(writer, next);
    });
    while (written < next + round * 9 && ::waitpid(child, nullptr, WNOHANG) == 0) ::usleep(100);
    ::kill(child, SIGKILL);
    const File lock = lock_directory(directory, std::chrono::seconds(60));
    next = std::stoull(replayed(local_disk(), directory).back()) + 1;
    EXPECT_GE(next, written);
    EXPECT_EQ(status_of(child), SIGKILL);
  }
  EXPECT_EQ(history(local_disk(), directory).size(), next + list_files(local_disk(), directory).size() - 1);
  ::munmap(shared, 4096);
}

TEST_P(RealDisk, IsReadBackedUpAndPrunedWhileItRuns) {
  const auto opened = open_disk(GetParam());
  Writer writer = open_writer(*opened.disk, directory);
  Reader reader(directory);
  std::jthread writing([&] {
    for (std::uint64_t next = 0; next < 1000;) count_on(writer, next);
    EXPECT_TRUE(writer.flush());
  });
  for (std::uint64_t read = 0; read < 1000;) {
    const auto frame = reader.next();
    if (!frame || frame->kind != FrameKind::data) continue;
    ASSERT_EQ(std::stoull(text(frame->payload)), read);
    if (++read % 300 != 0) continue;
    prune(directory, {.keep_bytes = 0, .keep_from_position = reader.position() - 1}, 0);
    const std::string copy = folder / std::to_string(read);
    EXPECT_GE(backup(directory, copy).end, frame->end);
    EXPECT_GE(std::stoull(replayed(local_disk(), copy).back()) + 1, read);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, RealDisk, testing::Values(IoChoice::uring, IoChoice::pwrite),
                         [](const auto& choice) {
                           return choice.param == IoChoice::uring ? "Uring" : "Pwrite";
                         });

TEST(LogFallback, WritesTheSameBytesWhenTheKernelRefusesIoUring) {
  for (const auto& refusal : {std::pair(SYS_io_uring_setup, EPERM),
                              {SYS_io_uring_setup, ENOMEM},
                              {SYS_io_uring_setup, ENOSYS},
                              {SYS_io_uring_enter, EPERM}}) {
    const TempFolder folder;
    const pid_t child = spawn([&] {
      refuse_system_call(refusal.first, refusal.second);
      EXPECT_THROW(open_disk(IoChoice::uring), std::system_error);
      const auto opened = open_disk(IoChoice::automatic);
      EXPECT_EQ(opened.disk->name(), "pwrite");
      EXPECT_THAT(opened.fallback_reason, HasSubstr(refusal.first == SYS_io_uring_setup
                                                        ? std::generic_category().message(refusal.second)
                                                        : "was refused"));
      expect_the_reference_bytes(*opened.disk, folder / "ledger");
    });
    EXPECT_EQ(status_of(child), 0);
  }
}

TEST(LogUring, CancelsALinkedSyncThatTheKernelDidNotTake) {
  const std::string refusal = open_disk(IoChoice::automatic).fallback_reason;
  if (!refusal.empty()) GTEST_SKIP() << refusal;
  const TempFolder folder;
  const pid_t child = spawn([&] {
    const auto opened = open_disk(IoChoice::uring);
    const File file(*opened.disk, folder / "file", Disk::Mode::create);
    refuse_system_call(SYS_io_uring_enter, EAGAIN);
    const auto [write, sync] = opened.disk->start_write_and_sync(file.handle(), 0, bytes("one"));
    EXPECT_EQ(opened.disk->poll(sync), -ECANCELED);
    EXPECT_EQ(opened.disk->poll(write), std::nullopt);
  });
  EXPECT_EQ(status_of(child), 0);
}

TEST(LogLock, RefusesASecondOwnerUntilTheFirstLetsGo) {
  const TempFolder folder;
  std::optional<File> first = lock_directory(folder / "a/b");
  EXPECT_THAT([&] { return lock_directory(folder / "a/b", std::chrono::milliseconds(10)); },
              ThrowsMessage<DirectoryBusy>(HasSubstr("a/b is in use")));
  const std::jthread leaving([&] { first.reset(); });
  EXPECT_NO_THROW((void)lock_directory(folder / "a/b", std::chrono::seconds(60)));
}

}  // namespace
}  // namespace allot::log
