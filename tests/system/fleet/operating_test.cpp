// What an operator sees and does.
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

using FleetOperating = FleetTest;

TEST_F(FleetOperating, TheStoredTermsStandUntilTheyAreApplied) {
  const auto quotas = [](int limit) {
    return shared_quota("q", fmt::format("limit = {}", limit)) +
           shared_quota("t/*", fmt::format("limit = {}", limit));
  };
  const Daemon& a = join("a", quotas(10));
  const Daemon& b = join("b", quotas(30));
  EXPECT_TRUE(shows(b, R"({"disagreements": 2})"));
  EXPECT_THAT(b.log(), HasSubstr("this host has 30 until freed, but the fleet has 10 until freed"));
  EXPECT_TRUE(
      lists(b, R"({"disagreements": [{"quota": "q", "fleet": "10 until freed"}, {"quota": "t/*"}]})"));
  EXPECT_TRUE(lists(a, R"({"hosts": [{"host": "a"}, {"disagrees_on": ["q", "t/*"]}]})"));
  for (const char* name : {"q", "t/old"}) {
    EXPECT_TRUE(spends(b, name, 10));
    EXPECT_EQ(spend_until(b, name, Status::exhausted), 0);
  }
  EXPECT_THAT(b.ask({"fleet", "apply", "--dry-run"}),
              Has(R"({"pools": 2, "changes": [{"quota": "q", "to": "30 until freed"}]})"));
  EXPECT_EQ(spend_until(b, "q", Status::exhausted), 0);
  EXPECT_THAT(b.allot({"fleet", "apply"}).out, HasSubstr("Rules changed: 2. Pools changed: 2."));
  EXPECT_TRUE(shows(b, R"({"disagreements": 0})"));
  EXPECT_TRUE(shows(a, R"({"disagreements": 2})"));
  EXPECT_TRUE(spends(b, "q", 20));
  EXPECT_TRUE(spends(b, "t/old", 20));
  EXPECT_TRUE(spends(a, "t/new", 12));
  EXPECT_TRUE(spends(b, "t/new", 18));
  a.write_config(config("a", quotas(30), shared_members().endpoints()));
  a.ask({"reload"});
  EXPECT_TRUE(shows(a, R"({"disagreements": 0})"));
  EXPECT_EQ(spend_until(a, "t/new", Status::exhausted), 0);

  EXPECT_EQ(spend_until(a, "q", Status::exhausted), 0);
  EXPECT_TRUE(shows(a, R"({"disagreements": 0})"));
}

TEST_F(FleetOperating, AThresholdIsRaisedOnceOnTheFleetsUsageInAnAnchoredYear) {
  be_patient();
  const std::string quotas =
      shared_quota("q", "limit = 100\nsoft = 80\nwindow = 'year'\nanchor = '2024-03-17'");
  Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  const auto raised = [&] {
    std::string lines;
    for (const Daemon* host : {&std::as_const(a), &b})
      lines += host->allot({"ledger", "dump", "--data-dir", host->data_dir(), "--kind", "threshold"}).out;
    return std::ranges::count(lines, '\n');
  };
  EXPECT_TRUE(spends(a, "q", 45));
  EXPECT_TRUE(spends(b, "q", 40));
  EXPECT_TRUE(eventually([&] { return raised() != 0; }, 30s));
  a.restart();
  EXPECT_TRUE(spends(a, "q", 10));
  EXPECT_TRUE(lists(b, R"({"quotas": [{"spent": 95}]})"));
  EXPECT_EQ(raised(), 1);
  EXPECT_THAT(b.ask({"fleet", "status"})["quotas"][0].value("resets_at", ""), HasSubstr("-03-17T00:00:00"));
  EXPECT_TRUE(shows(b, R"({"disagreements": 0})"));
}

TEST_F(FleetOperating, OnlyRetiringFreesALostHostsConcurrencyAndName) {
  const std::string quotas =
      shared_quota("q", "limit = 100") + shared_quota("slots", "limit = 1\nkind = 'concurrency'");
  Daemon& a = join("a", quotas);
  const Daemon& b = join("b", quotas);
  ASSERT_TRUE(spends(a, "q", 10));
  ASSERT_THAT(a.ask({"reserve", "slots", "1", "--wait", "30s", "--ttl", "1h"}), Has(R"({"status": "ok"})"));
  const Daemon& twin = start(config("a", quotas, shared_members().endpoints()));
  EXPECT_EQ(spend_until(twin, "q", Status::unavailable), 0);
  EXPECT_TRUE(eventually(
      [&] { return twin.log().find("belongs to a daemon with another data folder") != std::string::npos; }));
  EXPECT_THAT(b.ask({"fleet", "retire", "a"}), Has(R"({"status": "busy", "exit": 1})"));
  EXPECT_THAT(b.ask({"fleet", "retire", "nobody"}), IsInvalid("no host nobody"));
  a.kill();
  ASSERT_TRUE(lists(b, R"({"hosts": [{"host": "a", "live": false}]})"));
  EXPECT_NE(b.ask({"reserve", "slots", "1"}).at("status"), "ok");
  const std::uint64_t held = share(b, "a", "allowance");
  EXPECT_THAT(b.ask({"fleet", "retire", "a"}), Has(R"({"status": "ok", "quotas": 2})"));
  EXPECT_THAT(b.ask({"reserve", "slots", "1", "--wait", "30s"}), Has(R"({"status": "ok"})"));
  EXPECT_TRUE(spends(twin, "q", 100 - held));
  EXPECT_EQ(spend_until(b, "q", Status::exhausted), 0);
}

TEST_F(FleetOperating, ACopyOfADataFolderFencesTheOriginal) {
  const Daemon& original = join("a", "");
  Daemon& copy = start("");
  copy.stop();
  std::filesystem::copy(Path(original.data_dir()) / "fleet", Path(copy.data_dir()) / "fleet");
  copy.write_config(config("a", "", shared_members().endpoints()));
  copy.start();
  EXPECT_TRUE(shows(copy, R"({"connected": true})"));
  EXPECT_TRUE(lists(
      original,
      R"({"connected": false, "problem": "a daemon with a copy of this data folder has taken the name a"})"));
}

TEST_F(FleetOperating, ANewerReleasesKeysAreLeftAloneAndHistoryIsCompacted) {
  for (const char* key : {"pools/newer", "hosts/newer", "news/clocks/3"})
    shared_members().control({"put", prefix_ + key, R"({"version":2})"});
  const Daemon& a = join("a", shared_quota("newer", "limit = 9") + shared_quota("q", "limit = 9"),
                         shared_members().endpoints(), "compact_every = '1s'");
  EXPECT_EQ(spend_until(a, "newer", Status::unavailable), 0);
  EXPECT_TRUE(spends(a, "q", 9));
  EXPECT_THAT(a.allot({"fleet", "status"}).out, HasSubstr("it has version 2"));
  const Json revision = shared_members()
                            .control({"get", prefix_ + "pools/newer", "-w", "json"})
                            .json()["kvs"][0]["mod_revision"];
  EXPECT_TRUE(eventually([&] {
    return shared_members().control({"get", "x", "--rev", revision.dump()}).err.find("compacted") !=
           std::string::npos;
  }));
}

TEST_F(FleetOperating, AHostAloneHasNoFleet) {
  const Daemon& alone = start("");
  EXPECT_THAT(alone.ask({"fleet", "status"}), IsInvalid("no [fleet]"));
  EXPECT_FALSE(alone.ask({"status"}).contains("fleet"));
}

}  // namespace
}  // namespace allot::harness
