#include "tests/system/library/support.hpp"

namespace allot::harness {
namespace {

TEST(Reserving, SixtyFourProcessesGetExactlyWhatFits) {
  const Daemon daemon("quota = [{name = 'q', limit = 100}]");
  const Common<std::atomic<int>> grants;
  at_once(64, daemon, [&](const Client& client, int) {
    auto hold = client.reserve(client.quota("q"), 30, {.ttl = 1h});
    if (!hold) return [&] { EXPECT_EQ(hold.status(), Status::exhausted); }();
    hold->detach();
    ++*grants;
  });
  EXPECT_EQ(*grants, 3);
  EXPECT_TRUE(settles_at(daemon, "q", {0, 90}));
}

TEST(Reserving, ContentionNeverReachesTheCaller) {
  const Daemon daemon(kThreeLevels);
  at_once(64, daemon, [](const Client& client, int) {
    const Quota quota = client.quota("p/t/x");
    for (int round = 0; round < 2000; ++round) ASSERT_EQ(client.consume(quota, 3).status(), Status::ok);
  });
  for (const char* level : kLevels) EXPECT_TRUE(settles_at(daemon, level, {64 * 2000 * 3, 0}));
}

TEST(Reserving, ARefusedTenantCostsThePoolNothing) {
  const Daemon daemon("quota = [{name = 'pool', limit = 100}, {name = 'pool/*', limit = 1}]");
  const Client client = connect_to(daemon);
  const Quota tenant = client.quota("pool/tenant");
  ASSERT_TRUE(client.consume(tenant, 1));
  for (int attempt = 1; attempt < 1000; ++attempt) {
    const auto refused = client.consume(tenant, 1);
    ASSERT_EQ(refused.status(), Status::exhausted);
    ASSERT_EQ(refused.error().quota, "pool/tenant");
    ASSERT_EQ(refused.error().available, 0);
  }
  EXPECT_TRUE(settles_at(daemon, "pool", {1, 0}));
}

TEST(Reserving, ARunOfRefusalsEndsAsSoonAsThereIsRoomAndNamesEachLevelThatRefuses) {
  const std::string tenant = "pool/" + std::string(60, 't');
  const Daemon daemon("quota = [{name = 'pool', limit = 10}, {name = 'pool/*', limit = 6}]");
  const Client client = connect_to(daemon);
  const Quota quota = client.quota(tenant);
  const auto expect_refusals = [&](std::uint64_t amount, const std::string& level, std::uint64_t available) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      const Result<Hold> refused = client.reserve(quota, amount);
      ASSERT_EQ(refused.status(), Status::exhausted);
      EXPECT_EQ(refused.error().quota.c_str(), level);
      EXPECT_EQ(refused.error().available, available);
    }
  };
  Hold own = client.reserve(quota, 4).value();
  expect_refusals(3, tenant, 2);
  EXPECT_EQ(client.reserve(quota, 7).status(), Status::never_fits);
  Hold other = client.reserve(client.quota("pool/other"), 5).value();
  expect_refusals(3, "pool", 1);
  EXPECT_EQ(client.reserve(quota, 1).value().available(), 0);
  expect_refusals(2, "pool", 1);
  ASSERT_TRUE(other.release());
  EXPECT_EQ(client.reserve(quota, 2).value().available(), 0);
}

TEST(Reserving, ATtlOfMonthsKeepsItsDeadline) {
  const Daemon daemon("quota = [{name = 'q', limit = 10}]");
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("q");
  const Hold soon = client.reserve(quota, 1, {.ttl = 1h}).value();
  for (const std::chrono::days ttl : {std::chrono::days(49), std::chrono::days(50), std::chrono::days(366)}) {
    const Hold hold = client.reserve(quota, 1, {.ttl = ttl}).value();
    EXPECT_EQ(std::chrono::round<std::chrono::days>(hold.expires_at() - soon.expires_at()), ttl);
  }
}

TEST(Reserving, AnAbandonedHoldReturnsOnItsOwnDeadline) {
  const Daemon daemon("quota = [{name = 'jobs', limit = 2, kind = 'concurrency'}]");
  const Client client = connect_to(daemon);
  const Quota jobs = client.quota("jobs");
  Hold abandoned = client.reserve(jobs, 1, {.ttl = 1s}).value();
  Hold busy = client.reserve(jobs, 1).value();
  ASSERT_TRUE(eventually([&] {
    EXPECT_TRUE(busy.commit());
    busy = client.reserve(jobs, 1).value();
    return client.reserve(jobs, 1).has_value();
  }));
  EXPECT_GE(std::chrono::system_clock::now() + 5ms, abandoned.expires_at());
  EXPECT_EQ(abandoned.commit().status(), Status::expired);
  EXPECT_EQ(status_of(daemon, "expiries"), 1);
}

TEST(Reserving, ALargeLimitAdmitsExactlyThat) {
  const Daemon daemon(
      "quota = [{name = 'q', limit = 30_000_000_000}, {name = 'top', limit = 0xffff_ffff_ffff}]");
  const Client client = connect_to(daemon);
  for (const auto& [name, limit] : {std::pair{"q", std::uint64_t{30'000'000'000}}, {"top", kMaxAmount}}) {
    const Quota quota = client.quota(name);
    EXPECT_EQ(client.consume(quota, limit + 1).status(), Status::never_fits);
    EXPECT_EQ(client.consume(quota, UINT64_MAX).status(), Status::never_fits);
    EXPECT_EQ(client.consume(quota, limit - 1).value().available, 1);
    EXPECT_EQ(client.consume(quota, 2).status(), Status::exhausted);
    EXPECT_EQ(client.consume(quota, 1).value().available, 0);
    EXPECT_TRUE(settles_at(daemon, name, {limit, 0}));
  }
}

TEST(Reserving, ALimitPastTheRangeIsRefusedAtLoad) {
  const TempDir folder;
  const std::string config =
      folder.write("allot.toml", "quota = [{name = 'q', limit = 281_474_976_710_656}]");
  const Finished check = run({built_programs() / "allotd", "--check", "--config", config});
  EXPECT_EQ(check.code, 2);
  EXPECT_THAT(check.err, testing::ContainsRegex("allot.toml:1.*281,?474,?976,?710,?655"));
}

TEST(Reserving, SeveralQuotasAreAllOrNothing) {
  const Daemon daemon(kThreeLevels);
  const Client client = connect_to(daemon);
  const Quota leaf = client.quota("p/t/x");
  const Quota other = client.quota("other");
  Hold hold = client.reserve({{leaf, 70}, {other, 900}}).value();

  const auto refused = client.reserve({{leaf, 5}, {other, 101}});
  ASSERT_EQ(refused.status(), Status::exhausted);
  EXPECT_EQ(refused.error().quota, "other");
  EXPECT_EQ(refused.error().available, 100);
  EXPECT_EQ(client.reserve({{other, 60}, {other, 60}}).status(), Status::exhausted);
  const Quota unknown = client.quota("nothing");
  EXPECT_EQ(client.reserve({{leaf, 5}, {unknown, 1}}).status(), Status::unknown_quota);
  EXPECT_EQ(counted(client, "p"), (Figures{0, 70}));

  EXPECT_EQ(hold.commit(7).status(), Status::invalid);
  EXPECT_EQ(hold.commit({7, 901}).status(), Status::exceeds_hold);
  EXPECT_TRUE(hold.commit({7, 800}));
  EXPECT_TRUE(hold.commit({7, 800}));
  EXPECT_EQ(hold.commit({8, 799}).status(), Status::already_committed);
  EXPECT_TRUE(settles_at(daemon, "p", {7, 0}));
  EXPECT_TRUE(settles_at(daemon, "other", {800, 0}));
}

TEST(Reserving, OppositeOrdersOfSeveralQuotasNeverOversell) {
  const Daemon daemon("quota = [{name = 'a', limit = 20_000}, {name = 'b', limit = 20_000}]");
  const Common<std::atomic<std::uint64_t>> grants;
  at_once(4, daemon, [&](const Client& client, int index) {
    const Quota first = client.quota(index % 2 == 0 ? "a" : "b");
    const Quota second = client.quota(index % 2 == 0 ? "b" : "a");
    while (counted(client, "a").committed < 20'000) {
      auto hold = client.reserve({{first, 1}, {second, 1}});
      if (hold && hold->commit()) ++*grants;
    }
  });
  EXPECT_EQ(*grants, 20'000);
  EXPECT_TRUE(settles_at(daemon, "b", {20'000, 0}));
}

TEST(Threads, ShareOneClientAndOneQuota) {
  const Daemon daemon("quota = [{name = 'q', limit = 1_000_000}, {name = 'q/*', limit = 50_000}]");
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("q/a");
  std::atomic<int> grants = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      while (client.consume(quota, 1)) ++grants;
    });
  }
  threads.clear();
  // A thread may have been refused over a unit that another was about to give back.
  while (client.consume(quota, 1)) ++grants;
  EXPECT_EQ(grants, 50'000);
  EXPECT_TRUE(settles_at(daemon, "q", {50'000, 0}));
}

TEST(Threads, GiveTheirJournalsBackAndMayHandHoldsOn) {
  const Daemon daemon(std::string(kThreeLevels) + kSmallSegment);
  const Client client = connect_to(daemon);
  const Quota quota = client.quota("p/t/x");
  for (int count = 0; count < 200; ++count) {
    Result<Hold> hold = Status::unavailable;
    std::thread([&] { hold = client.reserve(quota, 2); }).join();
    ASSERT_EQ(hold.status(), Status::ok) << "thread " << count;
    std::thread([&] { EXPECT_TRUE(hold->commit(1)); }).join();
  }
  EXPECT_TRUE(settles_at(daemon, "p", {200, 0}));
  EXPECT_EQ(status_of(daemon, "lanes_reclaimed"), 0);
}

TEST(Threads, OneTooManyIsToldSoUntilAProcessDies) {
  const Daemon daemon(std::string(kThreeLevels) + "[segment]\nmax_threads = 1\n");
  const Common<IdText> id;
  Child occupant([&] {
    const Client client = connect_to(daemon);
    id->set(client.reserve(client.quota("p"), 1).value().detach());
    pause();
  });
  std::ignore = id->await();
  const Client client = connect_to(daemon);
  EXPECT_EQ(client.consume(client.quota("p"), 1).status(), Status::table_full);
  EXPECT_EQ(client.consume(client.quota("p"), 1).error().cause, Cause::max_threads);
  occupant.kill();
  EXPECT_TRUE(eventually([&] { return client.consume(client.quota("p"), 1).has_value(); }));
}

}  // namespace
}  // namespace allot::harness
