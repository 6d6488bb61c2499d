#include "tests/system/library/sandbox.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <latch>

namespace allot::harness {
namespace {

constexpr const char* kNothingButQuotas =
    "quota = [{name = 'p', limit = '1T'}, {name = 'p/*', limit = '1T'}]\n";

Quota numbered(const Client& client, const char* prefix, std::uint64_t number) {
  return client.quota(prefix + std::to_string(number));
}

// Each table is taken to many times its first size.
class Growing : public testing::Test {
 protected:
  void SetUp() override { ASSERT_LT(status_of(daemon, "memory_bytes"), 24 << 20); }

  void reboot() {
    ASSERT_TRUE(client.sync());
    daemon.kill();
    daemon.lose_segment();
    daemon.start();
  }

  Daemon daemon{kNothingButQuotas};
  const Client client = connect_to(daemon);
  const Quota pool = client.quota("p");
};

TEST_F(Growing, QuotasRefuseNobodyAndOutlastAReboot) {
  constexpr std::uint64_t kEach = 5000;
  at_once(4, daemon, [](const Client& mine, int index) {
    for (std::uint64_t name = index * kEach; name < (index + 1) * kEach; ++name)
      ASSERT_EQ(mine.consume(numbered(mine, "p/", name), 1 + name % 7).status(), Status::ok) << name;
    ASSERT_TRUE(mine.sync());
  });
  EXPECT_EQ(status_of(daemon, "rebuilds"), 0);
  reboot();
  for (std::uint64_t name = 0; name < 4 * kEach; ++name)
    ASSERT_EQ(client.query(numbered(client, "p/", name)).value().committed, 1 + name % 7) << name;
}

TEST_F(Growing, HoldsRefuseNobodyAndOutlastAReboot) {
  std::vector<Hold> holds;
  while (holds.size() < 120'000) holds.push_back(client.reserve(pool, 2, {.ttl = 1h}).value());
  EXPECT_EQ(status_of(daemon, "rebuilds"), 0);
  reboot();
  for (Hold& hold : holds) ASSERT_EQ(hold.commit(1).status(), Status::ok);
  EXPECT_TRUE(settles_at(daemon, "p", {holds.size(), 0}));
}

TEST_F(Growing, KeysRefuseNobodyCostLittleAndOutlastAReboot) {
  constexpr std::uint64_t kKeys = 150'000;
  const auto consume = [&](std::uint64_t key) {
    return client.consume(pool, 1, {.key = std::to_string(key)});
  };
  for (std::uint64_t key = 0; key < kKeys; ++key) ASSERT_EQ(consume(key).status(), Status::ok) << key;
  EXPECT_EQ(status_of(daemon, "rebuilds"), 0);
  reboot();
  EXPECT_EQ(status_of(daemon, "keys"), kKeys);
  EXPECT_LT(status_of(daemon, "memory_bytes"), (24 << 20) + 48 * kKeys);
  for (std::uint64_t key = 0; key < kKeys; ++key) ASSERT_TRUE(consume(key).value().replayed) << key;
  EXPECT_EQ(counted(client, "p"), (Figures{kKeys, 0}));
}

TEST_F(Growing, ThreadsThatComeAtOnceAreAllServed) {
  constexpr int kThreads = 600;
  std::latch all_have_journals(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      auto hold = client.reserve(pool, 1, {.ttl = 1h});
      all_have_journals.arrive_and_wait();
      EXPECT_EQ(hold ? hold->commit().status() : hold.status(), Status::ok);
    });
  }
  threads.clear();
  EXPECT_TRUE(settles_at(daemon, "p", {kThreads, 0}));
}

// The keys make each call safe to repeat, so the totals are known to the unit.
TEST_F(Growing, KillsOfTheDaemonMeanwhileLoseNothing) {
  std::atomic<std::uint64_t> rounds = 0;
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) {
      const Quota tenant = numbered(client, "p/", rounds / 4);
      const std::string key = std::to_string(rounds);
      ASSERT_TRUE(eventually([&] { return client.consume(tenant, 1, {.key = key}).has_value(); }));
      ASSERT_TRUE(eventually([&] {
        auto hold = client.reserve(tenant, 1, {.ttl = 1h, .key = key + " held"});
        return hold && !hold->detach().empty();
      }));
    }
  });

  for (int kills = 0; kills < 10 && !HasFailure(); ++kills) {
    // The file's blocks show a growth before the daemon has published it.
    const shm::Descriptor file(open(segment_file(daemon).c_str(), O_RDONLY | O_CLOEXEC));
    const auto blocks = [&] {
      struct stat status = {};
      fstat(file.get(), &status);
      return status.st_blocks;
    };
    const auto before = blocks();
    ASSERT_TRUE(eventually([&] {
      for (int look = 0; look < 1000 && blocks() == before; ++look) std::this_thread::sleep_for(20us);
      return blocks() > before;
    }));
    daemon.kill();
    daemon.start();
    EXPECT_THAT(daemon.log(), Not(HasSubstr("rebuilding")));
  }
  load = {};
  EXPECT_TRUE(settles_at(daemon, "p", {rounds, rounds}));
  EXPECT_EQ(status_of(daemon, "keys"), 2 * rounds);
}

// Fills the memory with holds, and expects the daemon to go on with what it has.
void expect_a_clean_stop_at(Daemon& daemon, std::uint64_t most_bytes) {
  const Client client = connect_to(daemon);
  const Quota pool = client.quota("p");
  std::vector<Hold> holds;
  for (;;) {
    auto hold = client.reserve(pool, 1, {.ttl = 1h});
    if (!hold) {
      ASSERT_EQ(hold.status(), Status::table_full);
      break;
    }
    holds.push_back(*std::move(hold));
  }
  EXPECT_THAT(status_of(daemon, "memory_bytes"),
              testing::AllOf(testing::Gt(most_bytes * 3 / 4), testing::Le(most_bytes)));
  EXPECT_TRUE(eventually([&] { return daemon.log().find("raise max_memory") != std::string::npos; }));
  EXPECT_TRUE(client.consume(numbered(client, "p/", 1), 1)) << "holds must leave room for names";
  ASSERT_TRUE(client.sync());

  daemon.kill();
  daemon.start();
  for (Hold& hold : holds) ASSERT_EQ(hold.commit().status(), Status::ok);
  EXPECT_TRUE(eventually([&] { return client.reserve(pool, 1).has_value(); }));
  EXPECT_TRUE(settles_at(daemon, "p", {holds.size() + 1, 0}));
}

TEST(MemoryCap, MaxMemoryStopsGrowthAndNothingElse) {
  Daemon daemon(std::string(kNothingButQuotas) + "[segment]\nmax_memory = '24MiB'\n");
  expect_a_clean_stop_at(daemon, 24 << 20);
}

TEST(MemoryCap, ASmallFileSystemDoesTheSame) {
  if (const auto why = namespaces_refused(CLONE_NEWNS)) GTEST_SKIP() << *why;
  in_child([] {
    enter_namespaces(CLONE_NEWNS);
    const Tmpfs shm("/dev/shm", "24m");
    Daemon daemon(kNothingButQuotas);
    expect_a_clean_stop_at(daemon, 24 << 20);
  });
}

TEST(MemoryCap, RaisedByAReloadLetsGrowthGoOn) {
  const Daemon daemon(std::string(kNothingButQuotas) + "[segment]\nmax_memory = '17MiB'\n");
  const Client client = connect_to(daemon);
  const Quota pool = client.quota("p");
  std::uint64_t held = 0;
  const auto hold_one = [&] {
    auto hold = client.reserve(pool, 1, {.ttl = 1h});
    return hold && !hold->detach().empty() && ++held != 0;
  };
  while (hold_one()) {
  }
  daemon.write_config(kNothingButQuotas);
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  ASSERT_TRUE(eventually(hold_one));
  for (const std::uint64_t wanted = 3 * held; held < wanted;) ASSERT_TRUE(hold_one());
  EXPECT_TRUE(settles_at(daemon, "p", {0, held}));
}

}  // namespace
}  // namespace allot::harness
