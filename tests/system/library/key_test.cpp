#include "tests/system/library/support.hpp"

namespace allot::harness {
namespace {

TEST(Keys, TenProcessesWithOneKeyGetOneReservation) {
  const Daemon daemon("quota = [{name = 'q', limit = 5}]");
  const Common<std::array<IdText, 10>> ids;
  const Common<std::atomic<int>> first_grants;
  at_once(10, daemon, [&](const Client& client, int index) {
    Hold hold = client.reserve(client.quota("q"), 5, {.ttl = 1h, .key = "K"}).value();
    *first_grants += hold.replayed() ? 0 : 1;
    ids->at(index).set(hold.detach());
  });
  EXPECT_EQ(*first_grants, 1);
  for (const IdText& id : *ids) EXPECT_EQ(id.await(), ids->front().await());
  const Client client = connect_to(daemon);
  EXPECT_EQ(client.reserve(client.quota("q"), 6, {.key = "K"}).status(), Status::key_conflict);
  EXPECT_TRUE(settles_at(daemon, "q", {0, 5}));
}

TEST(Keys, ProcessesRacingThroughTheSameKeysSpendEachOnce) {
  const Daemon daemon(kThreeLevels);
  at_once(4, daemon, [](const Client& client, int) {
    const Quota quota = client.quota("p/t/x");
    for (int key = 0; key < 10'000; ++key)
      ASSERT_EQ(client.consume(quota, 1, {.key = std::to_string(key)}).status(), Status::ok);
  });
  EXPECT_TRUE(settles_at(daemon, "p", {10'000, 0}));
}

TEST(Keys, BelongToTheFirstQuotaAndRememberNoRefusal) {
  const Daemon daemon(kThreeLevels);
  const Client client = connect_to(daemon);
  const Quota other = client.quota("other");
  Hold all = client.reserve(other, 1000).value();
  EXPECT_EQ(client.consume(other, 1, {.key = "k"}).status(), Status::exhausted);
  EXPECT_TRUE(all.release());
  EXPECT_FALSE(client.consume(other, 1, {.key = "k"}).value().replayed);
  EXPECT_FALSE(client.consume(client.quota("p"), 2, {.key = "k"}).value().replayed);
  EXPECT_EQ(client.consume(other, 1, {.key = std::string(kMaxKeyBytes + 1, 'k')}).status(), Status::invalid);
}

TEST(Keys, AFullTableRefusesNewOnesAndKeepsTheRestThroughAReboot) {
  Daemon daemon(std::string(kThreeLevels) + "[keys]\ncapacity = 5000\n");
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p");
  const auto consume = [&](std::uint64_t key) {
    return client.consume(quota, 1, {.key = std::to_string(key)});
  };
  std::uint64_t kept = 0;
  while (consume(kept)) ++kept;
  EXPECT_GE(kept, 5000);
  ASSERT_TRUE(client.sync());
  EXPECT_EQ(consume(kept).status(), Status::table_full);
  EXPECT_TRUE(client.consume(quota, 1)) << "a reserve with no key needs no room in the table";

  daemon.stop();
  daemon.lose_segment();
  daemon.start();
  for (std::uint64_t key = 0; key < kept; ++key) ASSERT_TRUE(consume(key).value().replayed) << key;
  EXPECT_EQ(consume(kept).status(), Status::table_full);
  EXPECT_EQ(counted(client, "p"), (Figures{kept + 1, 0}));
}

TEST(Keys, AreForgottenOnlyOnceTheirRetentionHasPassed) {
  const Daemon daemon(std::string(kThreeLevels) + "[keys]\ncapacity = 2\nretention = '500ms'\n");
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p");
  const Hold held = client.reserve(quota, 1, {.ttl = 1h, .key = "held"}).value();
  const auto before = std::chrono::steady_clock::now();
  ASSERT_TRUE(client.consume(quota, 1, {.key = "ended"}));
  ASSERT_TRUE(
      eventually([&] { return client.find(quota, "ended").status() == Status::unknown_reservation; }));
  EXPECT_GE(std::chrono::steady_clock::now() - before, 480ms);
  EXPECT_EQ(client.find(quota, "held").value().id(), held.id());
  EXPECT_TRUE(eventually([&] { return client.consume(quota, 2, {.key = "ended"}).has_value(); }));
}

}  // namespace
}  // namespace allot::harness
