#include "tests/system/library/support.hpp"

#include <fstream>

namespace allot::harness {
namespace {

class Restart : public testing::Test {
 protected:
  void expect_to_carry_on_after(const std::function<void()>& end_daemon) {
    Hold ended_meanwhile = client.reserve(quota, 10, {.ttl = 1h}).value();
    Hold ended_later = client.reserve(quota, 200, {.ttl = 1h}).value();
    const Usage before = client.query(quota).value();
    EXPECT_FALSE(before.stale);
    end_daemon();

    EXPECT_EQ(client.reserve(quota, 1).status(), Status::unavailable);
    EXPECT_TRUE(client.query(quota).value().stale);
    EXPECT_EQ(counted(client, "p"), (Figures{0, 210}));
    EXPECT_TRUE(ended_meanwhile.commit(3));
    EXPECT_EQ(client.sync().status(), Status::unavailable);

    daemon.start();
    EXPECT_TRUE(ended_later.commit(40));
    EXPECT_GT(client.consume(quota, 500).value().version, before.version);
    EXPECT_FALSE(client.query(quota).value().stale);
    EXPECT_TRUE(client.sync());
    EXPECT_EQ(booked(daemon, "p"), (Figures{543, 0}));
  }

  void overwrite_segment(std::size_t offset, std::uint32_t value) const {
    std::fstream file(segment_file(daemon), std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(offset))
        .write(reinterpret_cast<const char*>(&value), sizeof value);
  }

  Daemon daemon{kThreeLevels};
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");
};

TEST_F(Restart, ClientsFailClosedAndKeepTheirHoldsAcrossACleanOne) {
  expect_to_carry_on_after([&] { EXPECT_EQ(daemon.stop().code, 0); });
}

TEST_F(Restart, ClientsFailClosedAndKeepTheirHoldsAcrossSigkill) {
  expect_to_carry_on_after([&] { daemon.kill(); });
}

TEST_F(Restart, AFrozenDaemonStopsGrantsOnceItsLeaseEnds) {
  daemon.process().signal(SIGSTOP);
  EXPECT_TRUE(eventually([&] { return client.query(quota).value().stale; }));
  EXPECT_EQ(client.reserve(quota, 1).status(), Status::unavailable);
  daemon.process().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return client.consume(quota, 1).has_value(); }));
}

TEST_F(Restart, AtOnceAfterSigkillLosesNothingUnderLoad) {
  std::atomic<std::uint64_t> commits = 0;
  std::jthread load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      auto hold = client.reserve(quota, 1, {.ttl = 1h});
      if (!hold || commits % 64 == 0) std::this_thread::sleep_for(1ms);
      if (hold && eventually([&] { return hold->commit().status() == Status::ok; })) ++commits;
    }
  });
  for (int round = 0; round < 5; ++round) {
    const std::uint64_t before = commits;
    ASSERT_TRUE(eventually([&] { return commits > before + 1000; }));
    daemon.kill();
    daemon.start();
  }
  load = {};
  EXPECT_TRUE(settles_at(daemon, "p", {commits, 0}));
}

TEST_F(Restart, ASecondDaemonOnTheSameLedgerIsRefused) {
  const Finished second = run({built_programs() / "allotd", "--config", daemon.config_path(), "--data-dir",
                               daemon.data_dir(), "--socket", daemon.socket() + "2"});
  EXPECT_EQ(second.code, 1);
  EXPECT_THAT(second.err, HasSubstr("is in use by another running process"));
  EXPECT_TRUE(client.consume(quota, 1));
}

TEST_F(Restart, ARemovedSegmentIsReplacedUnderLiveClients) {
  Hold hold = client.reserve(quota, 10, {.ttl = 1h}).value();
  std::atomic<std::uint64_t> commits = 0;
  std::jthread load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) commits += client.consume(quota, 1) ? 1 : 0;
  });
  for (std::uint64_t round = 1; round <= 3; ++round) {
    std::filesystem::remove(segment_file(daemon));
    ASSERT_TRUE(eventually([&] { return status_of(daemon, "rebuilds") == round; }));
  }
  load = {};
  EXPECT_TRUE(hold.commit());
  EXPECT_TRUE(client.sync()) << "nothing was lost";
  EXPECT_TRUE(settles_at(daemon, "p", {commits + 10, 0}));
}

TEST_F(Restart, NobodySpendsFromTwoCopiesOfARemovedSegment) {
  const Quota other = client.quota("other");
  Hold hold = client.reserve(other, 400, {.ttl = 1h}).value();
  ASSERT_TRUE(client.sync());
  daemon.kill();
  daemon.lose_segment();
  EXPECT_EQ(client.consume(other, 600).status(), Status::unavailable);
  EXPECT_EQ(hold.commit().status(), Status::unavailable) << "no daemon would ever read it";
  daemon.start();
  EXPECT_THAT(daemon.ask({"consume", "other", "600"}), Has(R"({"status":"ok"})"));
  EXPECT_EQ(client.consume(other, 1).status(), Status::exhausted);
  EXPECT_TRUE(hold.commit());
  EXPECT_TRUE(settles_at(daemon, "other", {1000, 0}));
}

TEST_F(Restart, AnotherLayoutVersionIsRefusedNamingBoth) {
  const std::string ours = "layout version " + std::to_string(shm::kLayoutVersion);
  const auto names_both = testing::AllOf(HasSubstr(ours), HasSubstr("layout version 999"));
  const Json answer = control::call(daemon.socket(), {{"op", "attach"}, {"layout", 999}});
  EXPECT_EQ(answer.at("status"), "invalid");
  EXPECT_THAT(answer.at("message").get<std::string>(), names_both);

  ASSERT_TRUE(client.consume(quota, 7) && client.sync());
  daemon.kill();
  overwrite_segment(offsetof(shm::Identity, layout_version), 999);
  EXPECT_THAT([&] { Client::connect({.socket = daemon.socket(), .allow_stale = true}); },
              testing::ThrowsMessage<Error>(names_both));
  daemon.start();
  EXPECT_THAT(daemon.log(), names_both);
  EXPECT_EQ(counted(client, "p"), (Figures{7, 0}));
}

TEST_F(Restart, ADamagedLeftoverSegmentIsRebuiltFromTheLedger) {
  Hold hold = client.reserve(quota, 10, {.ttl = 1h}).value();
  for (std::uint64_t offset = 0; offset < sizeof(shm::Identity); offset += 8) {
    ASSERT_TRUE(client.consume(quota, 1) && client.sync()) << offset;
    daemon.kill();
    overwrite_segment(offset, 0xdead'beef);
    daemon.start();
    EXPECT_THAT(daemon.log(), HasSubstr("rebuilding it from the ledger")) << offset;
  }
  EXPECT_TRUE(hold.commit());
  EXPECT_TRUE(settles_at(daemon, "p", {10 + sizeof(shm::Identity) / 8, 0}));
}

TEST(Stopping, LeavesNoSegmentOnceTheLastClientHasGone) {
  Daemon daemon(kThreeLevels);
  const std::string id = daemon.ask({"reserve", "p", "5", "--ttl", "1h"}).at("id");
  EXPECT_EQ(daemon.stop().code, 0);
  EXPECT_TRUE(std::filesystem::is_empty(daemon.segment_dir()));
  EXPECT_THROW(connect_to(daemon), Error);
  daemon.start();
  EXPECT_TRUE(connect_to(daemon).find(id).value().commit());
}

}  // namespace
}  // namespace allot::harness
