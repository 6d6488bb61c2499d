// golden/release-1 has data folders that commit 88a325e wrote. Every release must go on from there.
#include "tests/system/library/support.hpp"

namespace allot::harness {
namespace {

class Release1 : public testing::TestWithParam<std::string> {
 protected:
  Release1() {
    daemon.stop();
    std::filesystem::remove_all(daemon.data_dir());
    std::filesystem::copy(golden / GetParam(), daemon.data_dir(), std::filesystem::copy_options::recursive);
    daemon.start();
  }

  static void expect_keys_and_override(const Client& client, const std::string& name) {
    const Quota quota = client.quota(name);
    const Quota calls = client.quota("calls");
    EXPECT_TRUE(client.consume(quota, 100, {.key = "committed"}).value().replayed);
    EXPECT_EQ(client.consume(quota, 101, {.key = "committed"}).status(), Status::key_conflict);
    EXPECT_EQ(client.reserve(quota, 20, {.key = "released"}).status(), Status::already_released);
    EXPECT_TRUE(client.reserve({{quota, 30}, {calls, 1}}, {.key = "held"}).value().replayed());
    EXPECT_TRUE(client.free(quota, 7, {.key = "freed"}).value().replayed);
    EXPECT_EQ(client.query(quota).value().limit, 500);
  }

  void reboot() {
    daemon.kill();
    daemon.lose_segment();
    daemon.start();
  }

  const Path golden = ALLOT_SOURCE_DIR "/tests/system/library/golden/release-1";
  Daemon daemon{read_file(golden / "allot.toml")};
};

TEST_P(Release1, CountsHoldsKeysAndOverridesFromItsCheckpointAndAfterGoOn) {
  for (const std::string name : {"pool/early", "pool/late"}) {
    const Client client = connect_to(daemon);
    EXPECT_TRUE(settles_at(daemon, name, {93, 30}));
    expect_keys_and_override(client, name);
    EXPECT_TRUE(client.find(client.quota(name), "held").value().commit({5, 1}));
    EXPECT_TRUE(settles_at(daemon, name, {98, 0}));
  }
  // Now the ledger has both versions, and its newest checkpoint has no keys.
  const Client client = connect_to(daemon);
  ASSERT_TRUE(eventually([&] {
    return client.consume(client.quota("pool"), 1) && client.sync() &&
           std::filesystem::exists(daemon.data_dir() + "/ledger/0000000004.log");
  }));
  reboot();
  for (const char* name : {"pool/early", "pool/late"}) expect_keys_and_override(connect_to(daemon), name);
  EXPECT_TRUE(settles_at(daemon, "calls", {0, 0}));
}

TEST_P(Release1, ABucketOwesNoMoreThanItsBurstThenOrAfterAPowerLoss) {
  const auto retry_after = [&] {
    const Client client = connect_to(daemon);
    const auto hold = client.reserve(client.quota("api"), 1000);
    return hold ? 0ms : hold.error().retry_after.value();
  };
  EXPECT_LE(retry_after(), 1s);
  EXPECT_THAT(daemon.ask({"query", "daily"}),
              Has(GetParam() == "stopped" ? R"({"available":900})" : R"({"available":0})"));
  reboot();
  EXPECT_LE(retry_after(), 1s);
  EXPECT_THAT(daemon.ask({"query", "daily"}),
              Has(GetParam() == "stopped" ? R"({"available":900})" : R"({"available":0})"));
}

INSTANTIATE_TEST_SUITE_P(, Release1, testing::Values("stopped", "killed"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace allot::harness
