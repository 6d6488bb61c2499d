#include <future>
#include <thread>

#include "tests/system/library/support.hpp"

namespace allot::harness {
namespace {

TEST(Reattaching, FollowsADaemonWhoseDataFolderWasMoved) {
  Daemon daemon(kThreeLevels);
  const Client client = connect_to(daemon);
  Hold hold = client.reserve(client.quota("p/t/x"), 10, {.ttl = 1h}).value();
  ASSERT_TRUE(client.sync());
  daemon.kill();
  const Path moved = daemon.folder().path() / "moved";
  std::filesystem::rename(daemon.data_dir(), moved);
  std::filesystem::create_directory_symlink(moved, daemon.data_dir());
  daemon.start();

  EXPECT_TRUE(hold.commit(4));
  EXPECT_TRUE(client.consume(client.quota("p/t/x"), 1));
  EXPECT_TRUE(client.sync());
  EXPECT_EQ(booked(daemon, "p"), (Figures{5, 0}));
}

TEST(Reattaching, EveryThreadHearsOfALoss) {
  Daemon daemon(kThreeLevels);
  const Client client = connect_to(daemon);
  ASSERT_TRUE(client.consume(client.quota("p/t/x"), 1) && client.sync());
  daemon.process().signal(SIGSTOP);
  const Hold unwritten = client.reserve(client.quota("p/t/x"), 10, {.ttl = 1h}).value();
  daemon.kill();
  daemon.lose_segment();
  daemon.start();

  EXPECT_EQ(std::async(std::launch::async, [&] { return client.sync().status(); }).get(),
            Status::unavailable);
  EXPECT_EQ(client.sync().status(), Status::unavailable);
  EXPECT_TRUE(client.sync());
}

TEST(Reattaching, ABoundHoldOutlivesItsClient) {
  const Daemon daemon(kThreeLevels);
  Hold hold = [&] {
    const Client client = connect_to(daemon);
    return client.reserve(client.quota("p/t/x"), 10, {.ttl = 1h, .bind_to_process = true}).value();
  }();
  // Another hold's expiry shows that the reaper has had its chance.
  const std::string other = daemon.ask({"reserve", "p/t/x", "1", "--ttl", "200ms"}).at("id");
  ASSERT_TRUE(eventually([&] { return daemon.ask({"show", other}).at("state") == "expired"; }));
  EXPECT_TRUE(hold.commit());
}

TEST(Listing, IsEmptyAfterEveryQuotaWasEvictedAndARestart) {
  Daemon daemon("quota = [{name = 't/*', limit = 5}]\n[templates]\nevict_after = '100ms'\n");
  ASSERT_EQ(daemon.ask({"query", "t/a"}).at("status"), "ok");
  ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("quotas") == 0; }));
  daemon.restart();
  const Finished listed = daemon.allot({"list", "--json"});
  EXPECT_EQ(listed.code, 0) << listed;
  EXPECT_EQ(listed.out, "");
}

}  // namespace
}  // namespace allot::harness
