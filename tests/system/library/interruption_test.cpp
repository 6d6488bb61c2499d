// A real client is single-stepped to each of its writes to shared memory, and killed or left paused there.
#include "tests/system/library/support.hpp"

#include <sys/ptrace.h>
#include <sys/wait.h>

namespace allot::harness {
namespace {

class Interruption : public testing::Test {
 protected:
  void SetUp() override {
    if (Child([] { _exit(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 ? 0 : 1); }).wait() != 0)
      GTEST_SKIP() << "the kernel refuses ptrace here";
  }

  // Leaves `operation` stopped in a child, `writes` changes to the segment after its entry opened. Null if it
  // had published its entry by then.
  std::unique_ptr<Child> stop_within(unsigned writes, const std::function<void()>& operation) {
    // The takeover of an earlier child would fence the slot under this one, which would then lose at once.
    EXPECT_TRUE(client.sync());
    auto child = std::make_unique<Child>([&] {
      std::ignore = client.reserve(quota, 0);  // attaches, and claims a journal
      ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      raise(SIGSTOP);
      operation();
    });
    int status = 0;
    waitpid(child->pid(), &status, 0);
    const auto step = [&] {
      ptrace(PTRACE_SINGLESTEP, child->pid(), nullptr, nullptr);
      if (waitpid(child->pid(), &status, 0) < 0 || !WIFSTOPPED(status))
        throw std::runtime_error("it never began");
    };
    const std::vector<std::uint64_t> before = openings();
    while (openings() == before) step();
    const shm::Journal& journal =
        segment.journals[std::ranges::mismatch(before, openings()).in1 - before.begin() + 1];
    // Or the daemon would take so slow an operation over.
    daemon.process().signal(SIGSTOP);
    const auto is_open = [&] { return journal.open.load() != journal.head.load(); };
    for (; writes > 0 && is_open(); --writes) {
      for (const std::string seen = shared_state(); is_open() && shared_state() == seen;) step();
    }
    daemon.process().signal(SIGCONT);
    if (!is_open()) child.reset();
    return child;
  }

  static int resume(Child& child) {
    ptrace(PTRACE_DETACH, child.pid(), nullptr, nullptr);
    return child.wait();
  }

  // Calls `attempt` with 0, 1, 2 and so on until it says that the operation finished, and returns how often.
  static unsigned at_each_write(unsigned at_least, const std::function<bool(unsigned writes)>& attempt) {
    unsigned writes = 0;
    while (attempt(writes) && !HasFailure()) ++writes;
    EXPECT_GE(writes, at_least) << "the operation was not caught part-way";
    return writes + 1;
  }

  void expect_on_every_level(Figures wanted) {
    for (const char* level : kLevels) EXPECT_TRUE(settles_at(daemon, level, wanted));
    EXPECT_GT(status_of(daemon, "takeovers"), 0);
    EXPECT_EQ(status_of(daemon, "rebuilds"), 0);
  }

  Daemon daemon{std::string(kThreeLevels) + kSmallSegment};
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");

 private:
  [[nodiscard]] std::vector<std::uint64_t> openings() const {
    std::vector<std::uint64_t> positions;
    for (const shm::Journal& journal : segment.journals.subspan(1)) positions.push_back(journal.open.load());
    return positions;
  }
  [[nodiscard]] std::string shared_state() const {
    std::string bytes;
    const auto add = [&](auto part) {
      bytes.append(reinterpret_cast<const char*>(part.data()), part.size_bytes());
    };
    add(segment.slots);
    add(segment.key_chains);
    for (shm::Record& record : segment.records) add(std::span(&record.counter, 1));
    return bytes;
  }

  const shm::Mapping mapping = map_segment(daemon);
  const shm::Segment& segment = mapping.segment();
};

TEST_F(Interruption, AKilledReserveLeavesNothingOnceItsTtlHasPassed) {
  at_each_write(4, [&](unsigned writes) {
    return stop_within(writes, [&] { std::ignore = client.reserve(quota, 100, {.ttl = 200ms}); }) != nullptr;
  });
  expect_on_every_level({0, 0});
}

TEST_F(Interruption, AKilledCommitThatIsRetriedCountsOnceOnEveryLevel) {
  const std::uint64_t commits = at_each_write(4, [&](unsigned writes) {
    Hold hold = client.reserve(quota, 100, {.ttl = 1h}).value();
    const bool part_way = stop_within(writes, [&] { std::ignore = hold.commit(40); }) != nullptr;
    EXPECT_EQ(hold.commit(40).status(), Status::ok);
    return part_way;
  });
  expect_on_every_level({40 * commits, 0});
}

TEST_F(Interruption, AKilledReleaseOrExtendLeavesOneSettlement) {
  at_each_write(4, [&](unsigned writes) {
    Hold hold = client.reserve(quota, 100, {.ttl = 1h}).value();
    stop_within(writes, [&] { std::ignore = hold.extend(2h); });
    const bool part_way = stop_within(writes, [&] { std::ignore = hold.release(); }) != nullptr;
    EXPECT_EQ(hold.release().status(), Status::ok);
    return part_way;
  });
  expect_on_every_level({0, 0});
}

TEST_F(Interruption, AKilledKeyedReserveThatIsRetriedIsGrantedOnce) {
  const std::uint64_t keys = at_each_write(5, [&](unsigned writes) {
    const std::string key = std::to_string(writes);
    const auto reserve = [&] { return client.reserve(quota, 100, {.ttl = 1h, .key = key}); };
    const bool part_way = stop_within(writes, [&] { std::ignore = reserve(); }) != nullptr;
    EXPECT_TRUE(reserve().value().commit(1));
    return part_way;
  });
  expect_on_every_level({keys, 0});
}

TEST_F(Interruption, APausedCommitStallsNobodyAndCannotTouchItsReusedSlot) {
  std::uint64_t committed = 0;
  at_each_write(4, [&](unsigned writes) {
    Hold hold = client.reserve(quota, 100, {.ttl = 1h}).value();
    const Common<Status> answer;
    const std::unique_ptr<Child> paused = stop_within(writes, [&] { *answer = hold.commit(40).status(); });
    const bool had_decided = !hold.extend(1ms);
    committed += had_decided ? 40 : 0;
    EXPECT_TRUE(settles_at(daemon, "p", {committed, 0}));
    if (!paused) return false;

    // Its block of slots is the parent's, so it goes round while the child sleeps.
    reuse_slot_of(daemon, hold.id(), "p");
    std::vector<Hold> standing;
    standing.reserve(100);
    for (int count = 0; count < 100; ++count) standing.push_back(client.reserve(quota, 1).value());
    EXPECT_EQ(resume(*paused), 0);
    EXPECT_EQ(*answer, had_decided ? Status::ok : Status::expired);
    EXPECT_EQ(counted(client, "p"), (Figures{committed, 100}));
    return true;
  });
  expect_on_every_level({committed, 0});
}

TEST_F(Interruption, AReservePausedPastItsTtlGivesItsUnitsBackAndResumes) {
  at_each_write(4, [&](unsigned writes) {
    const std::unique_ptr<Child> paused =
        stop_within(writes, [&] { EXPECT_TRUE(client.reserve(quota, 100, {.ttl = 50ms})); });
    EXPECT_TRUE(settles_at(daemon, "p", {0, 0}));
    return paused && resume(*paused) == 0;
  });
  expect_on_every_level({0, 0});
}

}  // namespace
}  // namespace allot::harness
