#include "tests/system/library/sandbox.hpp"

#include <sys/syscall.h>

namespace allot::harness {
namespace {

// Runs `body` as PID 1 of a new namespace, which ends with the child that is returned.
std::unique_ptr<Child> as_first_process(std::chrono::seconds clock_shift, const std::function<void()>& body) {
  return std::make_unique<Child>([&] {
    enter_namespaces(clock_shift == 0s ? CLONE_NEWPID : CLONE_NEWPID | CLONE_NEWTIME);
    if (clock_shift != 0s)
      write_file("/proc/self/timens_offsets", "monotonic " + std::to_string(clock_shift.count()) + " 0");
    in_child(body);
  });
}

TEST(Containers, OfTwoFirstProcessesOnlyTheDeadOneLosesItsJournalAndDeadlinesAgree) {
  if (const auto why = namespaces_refused(CLONE_NEWPID | CLONE_NEWTIME)) GTEST_SKIP() << *why;
  const Daemon daemon(kThreeLevels);
  const auto outer_time = std::chrono::steady_clock::now();
  const Common<std::array<IdText, 3>> ids;
  const auto hold_for_an_hour = [&](const Client& client, std::uint64_t amount) {
    EXPECT_EQ(getpid(), 1);
    return client.reserve(client.quota("p"), amount, {.ttl = 1h, .bind_to_process = true}).value();
  };
  const auto doomed = as_first_process(0s, [&] {
    const Client client = connect_to(daemon);
    ids->at(0).set(hold_for_an_hour(client, 1).detach());
    pause();
  });
  const auto shifted = as_first_process(240h, [&] {
    EXPECT_GT(std::chrono::steady_clock::now(), outer_time + 239h);
    const Client client = connect_to(daemon);
    Hold hold = hold_for_an_hour(client, 20);
    const Hold brief = client.reserve(client.quota("p"), 300, {.ttl = 100ms}).value();
    ids->at(1).set(hold.id());
    std::ignore = ids->at(2).await();
    EXPECT_TRUE(hold.commit());
  });

  const Client client = connect_to(daemon);
  for (int index = 0; index < 2; ++index) {
    const Time deadline = client.find(ids->at(index).await()).value().expires_at();
    EXPECT_LT(std::chrono::abs(deadline - std::chrono::system_clock::now() - 1h), 1min);
  }
  doomed->kill();
  EXPECT_TRUE(settles_at(daemon, "p", {0, 20}));
  EXPECT_EQ(status_of(daemon, "clients"), 1);
  EXPECT_TRUE(eventually([&] { return status_of(daemon, "lanes_reclaimed") == 1; }));
  ids->at(2).set("go on");
  EXPECT_EQ(shifted->wait(), 0);
  EXPECT_TRUE(settles_at(daemon, "p", {20, 0}));
}

TEST(Containers, WithoutIoUringTheSameLedgerGoesByPwriteAndTheLogSaysSo) {
  for (const int error : {EPERM, ENOMEM}) {
    Daemon daemon(kThreeLevels);
    daemon.ask({"consume", "p", "1"});
    daemon.stop();
    in_child([&] {
      fail_system_call(SYS_io_uring_setup, error);
      daemon.start();
      EXPECT_THAT(daemon.ask({"status"}), Has(R"({"io":"pwrite"})"));
      EXPECT_THAT(daemon.log(), testing::AllOf(HasSubstr("the ledger is written with pwrite"),
                                               HasSubstr(std::generic_category().message(error))));
      daemon.ask({"consume", "p", "20"});
      daemon.kill();
    });
    daemon.lose_segment();
    daemon.start();
    EXPECT_TRUE(settles_at(daemon, "p", {21, 0}));
  }
}

class SmallShm : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto why = namespaces_refused(CLONE_NEWNS)) GTEST_SKIP() << *why;
  }
  static void with_64_mib(const std::function<void(Daemon&)>& body) {
    in_child([&] {
      enter_namespaces(CLONE_NEWNS);
      const Tmpfs shm("/dev/shm", "64m");
      Daemon daemon(kThreeLevels);
      body(daemon);
    });
  }
};

TEST_F(SmallShm, TheDefaultSegmentFitsAndNobodyGetsSigbusOnceTheRestIsFull) {
  with_64_mib([](Daemon& daemon) {
    EXPECT_THROW(write_file("/dev/shm/filler", std::string(64 << 20, 'x')), std::runtime_error);
    const shm::Mapping mapping = map_segment(daemon);
    for (const std::span<std::byte> part : view_in_use(mapping).parts()) {
      for (std::size_t at = 0; at < part.size(); at += 4096)
        std::atomic_ref(reinterpret_cast<unsigned char&>(part[at])).fetch_add(0);
    }
    const Client client = connect_to(daemon);
    const Quota quota = client.quota("p");
    std::vector<Hold> holds;
    for (auto hold = client.reserve(quota, 1); hold; hold = client.reserve(quota, 1))
      holds.push_back(*std::move(hold));
    EXPECT_EQ(client.reserve(quota, 1).status(), Status::table_full);
    EXPECT_THAT(daemon.ask({"consume", "p", "1"}), Has(R"({"status":"ok"})"));
  });
}

TEST_F(SmallShm, ASegmentThatDoesNotFitIsRefusedWithItsSize) {
  with_64_mib([](Daemon& daemon) {
    daemon.write_config(std::string(kThreeLevels) + "[segment]\njournal_size = '80MiB'\n");
    EXPECT_THAT(daemon.ask({"reload"}), IsInvalid("the segment needs"));
    EXPECT_THAT(daemon.ask({"consume", "p", "1"}), Has(R"({"status":"ok"})"));
    daemon.stop();
    const Finished start = daemon.launch().wait();
    EXPECT_EQ(start.code, 1);
    EXPECT_THAT(start.err, testing::ContainsRegex("the segment needs [0-9]+ bytes .* MiB are free"));
    EXPECT_TRUE(std::filesystem::is_empty(daemon.segment_dir()));
  });
}

TEST_F(SmallShm, ARemovedSegmentIsReplacedThoughAnIdleClientKeepsItsMemory) {
  with_64_mib([](Daemon& daemon) {
    const Client client = connect_to(daemon);
    Hold hold = client.reserve(client.quota("p"), 5, {.ttl = 1h}).value();
    daemon.lose_segment();
    ASSERT_TRUE(eventually([&] { return status_of(daemon, "rebuilds") == 1; })) << daemon.log();
    EXPECT_TRUE(hold.commit());
    EXPECT_TRUE(settles_at(daemon, "p", {5, 0}));
  });
}

TEST_F(SmallShm, ADaemonRestartsThoughAnIdleClientKeepsARemovedSegment) {
  with_64_mib([](Daemon& daemon) {
    const Client client = connect_to(daemon);
    Hold hold = client.reserve(client.quota("p"), 5, {.ttl = 1h}).value();
    ASSERT_TRUE(client.sync());
    daemon.kill();
    daemon.lose_segment();
    // Only the client can free that memory, which it does once it finds the daemon gone.
    EXPECT_EQ(client.consume(client.quota("p"), 1).status(), Status::unavailable);
    daemon.start();
    EXPECT_TRUE(hold.commit());
    EXPECT_TRUE(settles_at(daemon, "p", {5, 0}));
  });
}

}  // namespace
}  // namespace allot::harness
