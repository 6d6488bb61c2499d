// The quota features that need a real daemon: late charges, eviction, and reloads under load.
#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "bench/harness/client.hpp"
#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

using namespace std::chrono_literals;

TEST(Sharding, ComesByAReloadAndGrantsRacingThreadsExactlyTheLimit) {
  const std::string pool = "[[quota]]\nname = 'pool'\nlimit = 200_000\n";
  const Daemon daemon(pool);
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("pool");
  Hold before = client.reserve(quota, 1000, {.ttl = 1h}).value();
  daemon.write_config(pool + "shards = 4\n");
  ASSERT_EQ(daemon.ask({"reload"}).at("status"), "ok");
  ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("rebuilds") == 1; }));
  std::atomic<unsigned> grants = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (Status status = Status::ok; status != Status::exhausted; grants += status == Status::ok ? 1 : 0)
        status = client.consume(quota, 1).status();
    });
  }
  threads.clear();
  EXPECT_EQ(grants, 199'000);
  ASSERT_TRUE(before.commit() && client.sync());
  EXPECT_EQ(client.query(quota).value().committed, 200'000);
  EXPECT_EQ(daemon.verify().at("quotas").at("pool").at("committed"), 200'000);
  EXPECT_EQ(daemon.ask({"list"}).at("grants"), 199'001);
}

TEST(LateCharge, IsBookedOnceEvenAfterEvictionAndOnlyWhereOverrunsAreCharged) {
  Daemon daemon(
      "[[quota]]\nname = 'tokens/*'\nlimit = 100\noverrun = 'charge'\n[[quota]]\nname = 'disk'\nlimit = 100\n"
      "[templates]\nevict_after = '1ms'\n");
  const std::string charged = daemon.ask({"reserve", "tokens/a", "10", "--ttl", "1ms"}).at("id");
  const std::string refused = daemon.ask({"reserve", "disk", "10", "--ttl", "1ms"}).at("id");
  ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("quotas") == 1; }));
  ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("holds") == 0; }));
  EXPECT_THAT(daemon.ask({"commit", refused, "5"}), Has(R"({"status":"expired"})"));
  for (int attempt = 0; attempt < 2; ++attempt, daemon.restart())
    EXPECT_THAT(daemon.ask({"commit", charged, "120"}), Has(R"({"status":"ok"})"));
  EXPECT_THAT(daemon.ask({"commit", charged, "121"}), Has(R"({"status":"already_committed"})"));
  EXPECT_THAT(daemon.ask({"query", "tokens/a"}), Has(R"({"committed":120, "available":0})"));
}

TEST(Templates, AFirstBurstIsNeverRefusedWhileIdleKeysAreEvictedAtOnce) {
  const Daemon daemon("[[quota]]\nname = 'k/*'\nlimit = 4\n[templates]\nevict_after = '1ms'\n");
  const Client client = connect_to(daemon);
  const auto grants_on_new_keys = [&] {
    int grants = 0;
    for (int key = 0; key < 300; ++key)
      grants += client.reserve(client.quota("k/" + std::to_string(key % 150)), 1) ? 1 : 0;
    return grants;
  };
  std::array<std::future<int>, 4> threads;
  for (std::future<int>& thread : threads) thread = std::async(std::launch::async, grants_on_new_keys);
  for (std::future<int>& thread : threads) EXPECT_EQ(thread.get(), 300);
  EXPECT_TRUE(eventually([&] { return daemon.ask({"status"}).at("quotas") == 0; }));
}

TEST(Reloading, UnderLoadLosesNoHoldRefusesNothingAndRefillsNoBucket) {
  const auto config = [](int round) {
    return "[[quota]]\nname = 'work'\nlimit = " + std::to_string(1'000'000'000 + round) +
           "\n[[quota]]\nname = 'work/*'\nlimit = '1G'\n[[quota]]\nname = 'api'\nrate = '" +
           std::to_string(1 + round % 2) +
           "/d'\nburst = 10\n[segment]\nmax_quotas = " + std::to_string(round / 2 % 2 == 0 ? 100 : 1000) +
           "\n";
  };
  Daemon daemon(config(0));
  const Client client = connect_to(daemon);
  const Quota work = client.quota("work/a");
  Hold kept = client.reserve(work, 5, {.ttl = 1h}).value();
  ASSERT_TRUE(client.consume(client.quota("api"), 6));
  std::atomic<std::uint64_t> committed = 0;
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++committed) {
      ASSERT_EQ(client.consume(work, 1).status(), Status::ok);
      if (committed % 64 == 0) std::this_thread::sleep_for(100us);
    }
  });
  for (int round = 1; round <= 6; ++round) {
    daemon.write_config(config(round));
    daemon.process().signal(SIGHUP);
    ASSERT_TRUE(
        eventually([&] { return daemon.ask({"query", "work"}).value("limit", 0) == 1'000'000'000 + round; }));
    ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("rebuilds") == round / 2; }));
  }
  load = {};
  EXPECT_TRUE(kept.commit());
  EXPECT_EQ(client.query(client.quota("api")).value().available, 4);
  ASSERT_TRUE(client.sync());
  EXPECT_EQ(daemon.verify()["quotas"]["work"]["committed"], committed + 5);
}

TEST(Reloading, AContradictoryConfigIsRefusedWithItsLineByCheckAndSighup) {
  Daemon daemon("");
  daemon.write_config("[[quota]]\nname = 'api'\nrate = '1/s'\nwindow = 'day'\n");
  const Finished check = run({built_programs() / "allotd", "--check", "--config", daemon.config_path()});
  EXPECT_EQ(check.code, 2);
  EXPECT_THAT(check.err, testing::HasSubstr("allot.toml:4"));
  daemon.process().signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return daemon.log().find("allot.toml:4") != std::string::npos; }));
  EXPECT_THAT(daemon.ask({"query", "api"}), Has(R"({"status":"unknown_quota"})"));
}

TEST(Strictness, ALostSegmentCannotOversellAndAReconciliationGivesTheAllowanceBack) {
  Daemon daemon("[[quota]]\nname = 'money'\nlimit = 1000\ndurability = 'strict'\ndurability_step = 100\n");
  {
    const Client client = connect_to(daemon);
    const Quota money = client.quota("money");
    ASSERT_TRUE(client.query(money) && client.reserve(money, 0) && client.sync());
    daemon.process().signal(SIGSTOP);
    ASSERT_TRUE(client.consume(money, 30));
    daemon.kill();
  }
  daemon.lose_segment();
  daemon.start();
  EXPECT_GE(daemon.ask({"query", "money"}).at("committed"), 100);
  // This process hands its commit over, and one that came after the scan would count on top of it.
  ASSERT_TRUE(eventually([&] { return daemon.ask({"query", "money"}).at("committed") == 130; }, 10s));
  daemon.ask({"reconcile", "-", "--as-of", daemon.ask({"status"}).at("position").dump(), "--apply"},
             "quota,actual\nmoney,30\n");
  EXPECT_THAT(daemon.ask({"consume", "money", "970"}), Has(R"({"status":"ok", "available":0})"));
}

TEST(Operating, ShadowThresholdsOverridesAndGuaranteesShowInTheCommandLine) {
  const Daemon daemon(
      "[[quota]]\nname = 't'\nlimit = 100\nsoft = 50\n[[quota]]\nname = 't/a'\nlimit = 10\nmode = 'shadow'\n"
      "[[quota]]\nname = 't/b'\nlimit = 50\nguarantee = 30\n");
  EXPECT_THAT(daemon.ask({"consume", "t/a", "60"}), Has(R"({"status":"ok"})"));
  EXPECT_THAT(daemon.ask({"status"}), Has(R"({"shadow_refusals":1})"));
  EXPECT_TRUE(eventually([&] { return daemon.log().find("t has reached 50%") != std::string::npos; }));
  EXPECT_THAT(daemon.ask({"explain", "t/a", "11"}),
              Has(R"({"quota":"t", "levels":[{"reason":"what is left is guaranteed to others"},
                                             {"verdict":"ok", "shadow_refusals":1}]})"));
  daemon.ask({"limit", "set", "t/b", "5", "--actor", "ann", "--reason", "incident"});
  EXPECT_THAT(daemon.allot({"explain", "t/b", "6"}).out, testing::HasSubstr("override by ann: incident"));
  daemon.ask({"limit", "unset", "t/b"});
  daemon.ask({"limit", "set", "t/b", "5", "--ttl", "50ms"});
  EXPECT_TRUE(eventually([&] { return daemon.ask({"query", "t/b"}).at("limit") == 50; }));
}

}  // namespace
}  // namespace allot::harness
