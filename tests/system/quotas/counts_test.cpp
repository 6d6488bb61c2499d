// Counts that must stay right through changes of a limit, a window, a daemon or a machine.
#include "bench/harness/client.hpp"
#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

using namespace std::chrono_literals;

constexpr const char* kCountedQuotas =
    "quota = [{name = 'q', limit = 100, soft = 80}, {name = 'daily', rate = '1000/d'}]\n";

class Counts : public testing::Test {
 protected:
  // Two of them, since thresholds are looked at after what is spent has been booked.
  std::size_t thresholds_raised() const {
    EXPECT_TRUE(client.sync() && client.sync());
    return daemon.allot({"--json", "ledger", "dump", "--data-dir", daemon.data_dir(), "--kind", "threshold"})
        .json_lines()
        .size();
  }

  void boot() {
    daemon.lose_segment();
    daemon.start();
  }

  Daemon daemon{kCountedQuotas};
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("q");
  const Quota daily = client.quota("daily");
};

TEST_F(Counts, AThresholdIsRaisedBySpendingAndAgainUnderAHigherLimit) {
  Hold estimate = client.reserve(quota, 90).value();
  EXPECT_EQ(thresholds_raised(), 0);
  ASSERT_TRUE(estimate.commit(2));
  ASSERT_TRUE(client.consume(quota, 85));
  EXPECT_TRUE(eventually([&] { return thresholds_raised() == 1; }));
  daemon.restart();
  daemon.ask({"limit", "set", "q", "1000"});
  EXPECT_EQ(thresholds_raised(), 1);
  ASSERT_TRUE(client.consume(quota, 800));
  EXPECT_TRUE(eventually([&] { return thresholds_raised() == 2; }));
}

TEST_F(Counts, AnOverrideThatEndsGivesWayToTheOneBeforeIt) {
  daemon.ask({"limit", "set", "q", "50"});
  ASSERT_THAT(daemon.ask({"limit", "set", "q", "500", "--ttl", "1s"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(eventually([&] { return client.query(quota)->limit == 50; }));
}

// A unit comes back in 86 seconds.
TEST_F(Counts, ABucketResumesAfterACleanStopWithAClientAttachedAndAReboot) {
  ASSERT_TRUE(client.consume(daily, 100));
  daemon.stop();
  boot();
  EXPECT_THAT(daemon.ask({"query", "daily"}), Has(R"({"available":900})"));
}

TEST_F(Counts, ABucketResumesFromTheLedgerAfterEachPowerLoss) {
  ASSERT_TRUE(client.consume(daily, 100));
  ASSERT_TRUE(client.reserve(daily, 300)->release());
  client.reserve(daily, 20, {.ttl = 1h})->detach();
  ASSERT_TRUE(client.sync());
  for (int losses = 0; losses < 2; ++losses) {
    daemon.kill();
    boot();
    EXPECT_THAT(daemon.ask({"query", "daily"}), Has(R"({"available":880})"));
  }
}

TEST_F(Counts, AnAddedWindowCountsOnlyWhatWasSpentWithinIt) {
  const auto wall_ms = [] { return std::chrono::system_clock::now().time_since_epoch() / 1ms; };
  ASSERT_TRUE(client.consume(quota, 90) && client.sync());
  // Windows are aligned to the epoch. This finds one of an hour or more that is about to begin.
  const std::int64_t first_ms = wall_ms() + 500;
  std::int64_t length_ms = 3'600'000;
  while (length_ms - first_ms % length_ms > 500) ++length_ms;
  ASSERT_TRUE(eventually([&] { return wall_ms() > first_ms + 1000; }));
  ASSERT_TRUE(client.consume(quota, 6));

  daemon.write_config("quota = [{name = 'q', limit = 100, window = '" + std::to_string(length_ms) + "ms'}]");
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(eventually([&] { return client.query(quota)->committed == 6; }, 20s));
}

}  // namespace
}  // namespace allot::harness
