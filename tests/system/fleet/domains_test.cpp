// Hosts that have trust domains, each of which borrows for itself.
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

class FleetDomains : public FleetTest {
 protected:
  FleetDomains() { be_patient(); }

  // A pool above both domains, and a quota of the fleet's within one.
  const std::string quotas_ = shared_quota("t", "limit = 1000") + shared_quota("within", "limit = 100") + R"(
[[quota]]
name = 't/*'
limit = 300
overrun = 'charge'
[[domain]]
name = 'acme'
quotas = ['t/acme', 'within']
[[domain]]
name = 'rival'
quotas = ['t/rival']
)";
};

TEST_F(FleetDomains, ShareOneLimitAmongAllDomainsOfAllHosts) {
  Daemon& a = join("a", quotas_);
  const Daemon& b = join("b", quotas_);
  ASSERT_TRUE(spends(a, "t/acme", 300, 10, "acme"));
  EXPECT_THAT(a.ask({"consume", "t/acme", "1"}), Has(R"({"status": "exhausted", "quota": "t/acme"})"));
  ASSERT_TRUE(spends(a, "t/rival", 200, 10, "rival"));
  ASSERT_TRUE(spends(a, "t/other", 50, 10));
  ASSERT_TRUE(spends(b, "t/acme", 250, 10, "acme"));
  ASSERT_TRUE(spends(b, "t/rival", 200, 200, "rival"));
  EXPECT_EQ(spend_until(a, "t/rival", Status::exhausted, "rival"), 0);
  EXPECT_EQ(spend_until(b, "t/other", Status::exhausted), 0);
  EXPECT_TRUE(lists(b, R"({"quotas": [{"quota": "t", "spent": 1000, "debt": 0}]})"));
  EXPECT_EQ(share(b, "a/acme", "spent"), 300);
  EXPECT_EQ(share(b, "b/rival", "spent"), 200);

  ASSERT_TRUE(spends(a, "within", 30, 30, "acme"));
  EXPECT_THAT(b.ask({"--domain", "rival", "query", "within"}), Has(R"({"status": "unknown_quota"})"));
  ASSERT_THAT(a.ask({"free", "t/rival", "200"}), Has(R"({"status": "ok"})"));
  a.stop();
  EXPECT_TRUE(spends(b, "within", 70, 70, "acme"));
  EXPECT_EQ(spend_until(b, "within", Status::exhausted, "acme"), 0);
  EXPECT_TRUE(spends(b, "t/other", 200, 200));
  a.start();
  EXPECT_EQ(spend_until(a, "t/rival", Status::exhausted, "rival"), 0);
}

TEST_F(FleetDomains, TakeNoMoreOfAPoolThanTheirOwnLimits) {
  const Daemon& a = join("a", quotas_);
  const Json hold = a.ask({"reserve", "t/acme", "1", "--wait", "30s", "--ttl", "1h"});
  ASSERT_THAT(a.ask({"commit", hold.at("id"), "5000"}), Has(R"({"status": "ok"})"));
  ASSERT_TRUE(eventually([&] { return share(a, "a/acme", "spent") != 0; }));
  EXPECT_EQ(share(a, "a/acme", "spent"), 300);
  EXPECT_TRUE(spends(a, "t/rival", 300, 300, "rival"));
}

TEST_F(FleetDomains, OneThatHasNoSegmentStopsNeitherStatusNorItsNeighbours) {
  const TempDir outer("/dev/shm");
  const Path folder = outer.path() / "rival";
  std::filesystem::create_directory(folder);
  Daemon& a = join("a", quotas_ + fmt::format("segment.directory = '{}'\n", folder.native()));
  std::filesystem::remove_all(folder);
  ASSERT_TRUE(
      eventually([&] { return a.log().find("unavailable until there is room") != std::string::npos; }));
  EXPECT_TRUE(spends(a, "t/acme", 300, 300, "acme"));
  EXPECT_THAT(a.ask({"fleet", "status", "within"}),
              Has(R"({"status": "ok", "loans": [{"borrower": "a/acme"}]})"));
  EXPECT_THAT(a.stop().err, testing::Not(HasSubstr("stay booked")));
}

}  // namespace
}  // namespace allot::harness
