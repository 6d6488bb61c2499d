// A host that is stopped hands back what it will not spend, and nothing else.
#include <thread>

#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

class FleetStopping : public FleetTest {
 protected:
  // Spends 10, and returns once it has more than that in hand.
  static void stock_up(const Daemon& a) {
    ASSERT_TRUE(spends(a, "q", 10, 10));
    ASSERT_TRUE(eventually([&] { return share(a, "a", "spent") == 10 && share(a, "a", "allowance") > 100; }));
  }

  const std::string quotas_ = shared_quota("q", "limit = 100_000");
};

TEST_F(FleetStopping, KeepsOnlyWhatIsSpentOrHeld) {
  be_patient();
  Daemon& a = join("a", quotas_);
  const Daemon& b = join("b", quotas_);
  stock_up(a);
  const Client client = Client::connect({.socket = a.socket(), .patience = 30s});
  Hold hold = client.reserve(client.quota("q"), 5, {.ttl = 1h}).value();
  ASSERT_EQ(a.stop().code, 0);
  EXPECT_EQ(share(b, "a", "allowance"), 15);
  EXPECT_TRUE(spends(b, "q", 99'985, 99'985));
  EXPECT_EQ(spend_until(b, "q", Status::exhausted), 0);
  EXPECT_TRUE(hold.commit());
  a.start();
  EXPECT_EQ(spend_until(a, "q", Status::exhausted), 0);
  EXPECT_TRUE(lists(b, R"({"quotas": [{"spent": 100000, "debt": 0}]})"));
}

TEST_F(FleetStopping, NeitherOversellsNorBorrowsForABusyClient) {
  be_patient();
  constexpr std::uint64_t kLimit = 1'000'000'000;
  const std::string quotas = shared_quota("q", fmt::format("limit = {}\nborrow = 1000", kLimit));
  Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  ASSERT_TRUE(spends(a, "q", 1));
  std::atomic<std::uint64_t> granted = 1;
  std::jthread busy([&, client = Client::connect(a.socket())](const std::stop_token& stop) {
    for (const Quota quota = client.quota("q"); !stop.stop_requested();)
      granted += client.consume(quota, 1) ? 1 : 0;
  });
  ASSERT_TRUE(eventually([&] { return granted > 1000; }));
  ASSERT_EQ(a.stop().code, 0);
  busy = {};
  const std::uint64_t kept = share(b, "a", "allowance");
  EXPECT_GE(kept, granted);
  EXPECT_LT(kept, granted + 10);
}

TEST_F(FleetStopping, EndsWithoutEtcdAndHandsBackAtItsNextStart) {
  Relay relay(shared_members());
  Daemon& a = join("a", quotas_, relay.endpoints());
  const Daemon& b = join("b", quotas_);
  stock_up(a);
  relay.cut();
  ASSERT_EQ(a.stop().code, 0);
  EXPECT_GT(share(b, "a", "allowance"), 10);
  relay.mend();
  a.start();
  EXPECT_TRUE(spends(b, "q", 99'990, 99'990));
  EXPECT_EQ(spend_until(a, "q", Status::exhausted), 0);
}

TEST_F(FleetStopping, KeepsItsAllowanceIfItKnowsThatItIsCutOff) {
  Relay relay(shared_members());
  Daemon& a = join("a", quotas_, relay.endpoints());
  stock_up(a);
  // So that the host has heard of it too.
  ASSERT_TRUE(eventually([&] { return a.ask({"fleet", "status"})["loans"][0]["allowance"] > 100; }));
  relay.cut();
  ASSERT_TRUE(comes_to([&] { return a.ask({"consume", "q", "50000"}); }, R"({"status": "unavailable"})"));
  a.restart();
  EXPECT_TRUE(spends(a, "q", 90, 90));
}

TEST_F(FleetStopping, StatusRefillsRatesAndTurnsWindowsThatNobodyReports) {
  be_patient();
  Daemon& a =
      join("a", shared_quota("fast", "rate = '20/s'") + shared_quota("slow", "rate = '1/h'\nburst = 9") +
                    shared_quota("window", "limit = 9\nwindow = '500ms'"));
  const Daemon& b = join("b", "");
  for (const char* name : {"slow", "fast", "window"}) ASSERT_TRUE(spends(a, name, 7, 7));
  a.stop();
  const auto comes_to_have_lent = [&](const char* name, int lent) {
    return eventually([&] {
      const Json quotas = b.ask({"fleet", "status", name}).at("quotas");
      return quotas.is_array() && (quotas.empty() ? Json(0) : quotas[0]["lent"]) == lent;
    });
  };
  EXPECT_TRUE(comes_to_have_lent("fast", 0));
  EXPECT_TRUE(comes_to_have_lent("window", 0))
      << shared_members().control({"get", prefix_ + "pools/window"}).out;
  EXPECT_TRUE(comes_to_have_lent("slow", 7));
}

}  // namespace
}  // namespace allot::harness
