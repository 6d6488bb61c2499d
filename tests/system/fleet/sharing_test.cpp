// Each kind of quota across healthy hosts.
#include <absl/time/clock.h>

#include <future>

#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

using FleetSharing = FleetTest;

std::int64_t wall_now_ms() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

TEST_F(FleetSharing, UnevenDemandIsGrantedTheLimitAndNoMore) {
  const std::string quotas = shared_quota("q", "limit = 300_000");
  const std::array<const Daemon*, 3> hosts{&join("a", quotas), &join("b", quotas), &join("c", quotas)};
  // Each stops at its first `exhausted`; c stops early, with some allowance unspent.
  const auto demand = [&](std::size_t host, std::uint64_t step, std::uint64_t most) {
    return std::async(std::launch::async, [=] {
      const Client client = Client::connect(hosts[host]->socket());
      const Quota quota = client.quota("q");
      std::uint64_t granted = 0;
      EXPECT_TRUE(eventually([&] {
        for (; granted < most; granted += step) {
          if (const auto result = client.consume(quota, step); !result)
            return result.error().status == Status::exhausted;
        }
        return true;
      }));
      return granted;
    });
  };
  std::array demands{demand(0, 50, UINT64_MAX), demand(1, 3, UINT64_MAX), demand(2, 10, 5000)};
  std::uint64_t total = 0;
  for (auto& each : demands) total += each.get();
  ASSERT_LE(total, 300'000);
  // On a loaded machine a recall can outlast a refusal, but what was idle still comes back.
  EXPECT_TRUE(spends(*hosts[0], "q", 300'000 - total));
  for (const Daemon* host : hosts) EXPECT_EQ(spend_until(*host, "q", Status::exhausted), 0);
  EXPECT_TRUE(
      lists(*hosts[2], R"({"quotas": [{"quota": "q", "limit": 300000, "spent": 300000, "debt": 0}]})"));
  EXPECT_TRUE(shows(*hosts[2], R"({"hosts": 3, "debt": 0, "disagreements": 0})"));
}

TEST_F(FleetSharing, OneReserveCanTakeAllThatOthersHoldIdle) {
  const std::string quotas = shared_quota("t/*", "limit = 1000");
  const Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  for (int tenant = 0; tenant < 20; ++tenant) ASSERT_TRUE(spends(a, fmt::format("t/{}", tenant), 10, 10));
  EXPECT_TRUE(spends(b, "t/7", 990, 990));
  EXPECT_EQ(spend_until(a, "t/7", Status::exhausted), 0);
  EXPECT_THAT(shared_members().control({"get", "--prefix", prefix_ + "calls/a/"}).out, HasSubstr("t/7"));
  EXPECT_THAT(b.ask({"free", "t/7", "400"}), Has(R"({"status": "ok"})"));
  EXPECT_TRUE(spends(a, "t/7", 400, 400));
  EXPECT_EQ(a.ask({"fleet", "status", "t/1"}).at("quotas").size(), 1);
}

TEST_F(FleetSharing, AHostThatHasUsedNothingSaysWhenToRetry) {
  const std::string quotas = shared_quota("yearly", "limit = 10\nwindow = 'year'") +
                             shared_quota("once", "limit = 10") +
                             shared_quota("jobs", "kind = 'concurrency'\nlimit = 10");
  const Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  ASSERT_TRUE(spends(a, "yearly", 10));
  ASSERT_TRUE(spends(a, "once", 10));
  ASSERT_TRUE(
      comes_to([&] { return a.ask({"reserve", "jobs", "9", "--ttl", "1h"}); }, R"({"status": "ok"})"));
  const auto retry_after_ms = [&](const char* quota) {
    Json refusal;
    EXPECT_TRUE(
        comes_to([&] { return refusal = b.ask({"reserve", quota, "2"}); }, R"({"status": "exhausted"})"));
    return refusal["retry_after_ms"];
  };
  const Json until_next_year = retry_after_ms("yearly");
  ASSERT_TRUE(until_next_year.is_number());
  const absl::Time next_year =
      absl::FromCivil(absl::ToCivilYear(absl::Now(), absl::UTCTimeZone()) + 1, absl::UTCTimeZone());
  EXPECT_NEAR(until_next_year.get<double>(), absl::ToDoubleMilliseconds(next_year - absl::Now()), 60'000);
  EXPECT_EQ(retry_after_ms("once"), nullptr);
  EXPECT_EQ(retry_after_ms("jobs"), 1000);
  ASSERT_TRUE(
      comes_to([&] { return b.ask({"reserve", "jobs", "1", "--ttl", "1h"}); }, R"({"status": "ok"})"));
  EXPECT_EQ(retry_after_ms("jobs"), 1000);
}

TEST_F(FleetSharing, ConcurrencyPassesFromHostToHost) {
  const std::string quotas = shared_quota("jobs", "limit = 2\nkind = 'concurrency'");
  const Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  const Json first = a.ask({"reserve", "jobs", "2", "--wait", "30s", "--ttl", "5m"});
  ASSERT_THAT(first, Has(R"({"status": "ok"})"));
  EXPECT_TRUE(comes_to([&] { return b.ask({"reserve", "jobs", "1"}); }, R"({"status": "exhausted"})"));
  Process waiter(b.command({"reserve", "jobs", "2", "--wait", "30s", "--ttl", "5m"}));
  a.ask({"commit", first.at("id")});
  EXPECT_EQ(waiter.wait().code, 0);
  EXPECT_NE(a.ask({"reserve", "jobs", "1"}).at("status"), "ok");
}

TEST_F(FleetSharing, WindowsAndRatesHoldAcrossHosts) {
  const std::string quotas = shared_quota("window", "limit = 100\nwindow = '500ms'") +
                             shared_quota("rate", "rate = '200/s'\nburst = 50");
  const Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  const auto time_to_spend = [&](const char* name) {
    const std::int64_t began_ms = wall_now_ms();
    auto other = std::async(std::launch::async, [&] { return spends(b, name, 150); });
    EXPECT_TRUE(spends(a, name, 160));
    EXPECT_TRUE(other.get());
    return std::pair(began_ms, wall_now_ms());
  };
  // These are bounds that load cannot break.
  auto rate = std::async(std::launch::async, time_to_spend, "rate");
  const auto [began_ms, ended_ms] = time_to_spend("window");
  EXPECT_GE(ended_ms / 500 - began_ms / 500 + 1, 4);
  const auto [rate_began_ms, rate_ended_ms] = rate.get();
  EXPECT_GE(rate_ended_ms - rate_began_ms, (310 - 50) * 1000 / 200 - 10);
}

TEST_F(FleetSharing, ATenantIsServedOnlyAtHomeAndKeepsItsGuarantee) {
  const std::string quotas = shared_quota("p", "limit = 100") +
                             "[[quota]]\nname = 'p/acme'\nlimit = 50\nguarantee = 30\nhome = 'a'\n";
  const Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  const Client client = Client::connect(b.socket());
  const auto refused = client.reserve(client.quota("p/acme"), 1);
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.error().status, Status::elsewhere);
  EXPECT_EQ(std::string_view(refused.error().home), "a");
  ASSERT_TRUE(eventually([&] { return share(b, "a", "in_use") == 30; }));
  EXPECT_TRUE(spends(b, "p", 70));
  EXPECT_EQ(spend_until(b, "p", Status::exhausted), 0);
  EXPECT_TRUE(spends(a, "p/acme", 30));
}

TEST_F(FleetSharing, AFastClockTurnsNoWindow) {
  ASSERT_TRUE(std::filesystem::exists(ALLOT_FAKETIME)) << "install libfaketime";
  const std::string quotas = shared_quota("q", "limit = 100\nwindow = '300d'");
  const Daemon& a = join("a", quotas);
  join("b", quotas);
  ASSERT_TRUE(spends(a, "q", 60));
  const TempDir programs;
  write_programs_at(programs, "+400d");
  Daemon& fast = start(config("fast", quotas, shared_members().endpoints()), programs.path());
  EXPECT_TRUE(spends(fast, "q", 40));
  EXPECT_EQ(spend_until(fast, "q", Status::exhausted), 0);
  EXPECT_EQ(spend_until(a, "q", Status::exhausted), 0);
  const auto days = [](const Json& skew_ms) { return std::lround(skew_ms.get<double>() / 86'400'000); };
  EXPECT_EQ(days(fast.ask({"status"})["fleet"]["clock_skew_ms"]), 400);
  EXPECT_EQ(days(a.ask({"status"})["fleet"]["clock_skew_ms"]), 0);
  EXPECT_EQ(days(a.ask({"fleet", "status"})["hosts"][2]["clock_skew_ms"]), 400);
  EXPECT_THAT(fast.log(), HasSubstr("ahead of the fleet's"));
  fast.stop();  // libfaketime clears its shared memory at exit
}

}  // namespace
}  // namespace allot::harness
