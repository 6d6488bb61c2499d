#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

class Admin : public testing::Test {
 protected:
  Daemon daemon{"[[quota]]\nname = 'disk'\nlimit = 1000\n[[quota]]\nname = 'disk/*'\nlimit = 100\n"};
};

TEST_F(Admin, StatusHasItsFields) {
  const Json status = daemon.ask({"status"});
  for (const char* field : {"io", "position", "reclaim_lag_ms", "ledger_lag_ms", "clients"}) {
    EXPECT_TRUE(status.contains(field)) << field;
    EXPECT_THAT(daemon.allot({"status"}).out, testing::HasSubstr(field));
  }
}

TEST_F(Admin, ReloadAppliesAConfigWholeOrNotAtAll) {
  daemon.write_config("[[quota]]\nname = 'disk'\nlimit = 5\n[[quota]]\nname = 'other'\nlimt = 1\n");
  EXPECT_THAT(daemon.ask({"reload"}), IsInvalid("allot.toml:6"));
  EXPECT_THAT(daemon.ask({"query", "disk"}), Has(R"({"limit":1000})"));
  daemon.write_config("[[quota]]\nname = 'disk'\nlimit = 5\n");
  EXPECT_THAT(daemon.ask({"reload"}), Has(R"({"exit":0})"));
  EXPECT_THAT(daemon.ask({"query", "disk"}), Has(R"({"limit":5})"));
}

TEST_F(Admin, AnOverrideOutlastsARestartAndNamesItsActor) {
  EXPECT_THAT(daemon.ask({"limit", "set", "disk/a", "2k", "--actor", "ann", "--reason", "upgrade"}),
              Has(R"({"exit":0})"));
  daemon.restart();
  EXPECT_THAT(daemon.ask({"query", "disk/a"}), Has(R"({"limit":2000})"));
  EXPECT_THAT(daemon.ask({"ledger", "dump", "--data-dir", daemon.data_dir(), "--kind", "limit_set"}),
              Has(R"({"actor":"ann", "reason":"upgrade", "quotas":{"disk/a":2000}})"));
  EXPECT_THAT(daemon.ask({"limit", "unset", "disk/a"}), Has(R"({"exit":0})"));
  EXPECT_THAT(daemon.ask({"query", "disk/a"}), Has(R"({"limit":100})"));
}

TEST_F(Admin, ExplainShowsEachLevelAndTheOneThatRefuses) {
  daemon.ask({"consume", "disk/a", "70"});
  EXPECT_THAT(
      daemon.ask({"explain", "disk/a", "31"}),
      Has(R"({"status":"exhausted", "exit":1, "quota":"disk/a", "levels":[{"quota":"disk"}, {"available":30}]})"));
  EXPECT_THAT(daemon.allot({"explain", "disk/a", "30"}).out,
              testing::AllOf(testing::HasSubstr("limit from disk/* at " + daemon.config_path() + ":6"),
                             testing::HasSubstr("would be granted")));
}

TEST_F(Admin, ExplainShowsAnOverrideInPlaceOfTheConfiguredLimit) {
  EXPECT_THAT(daemon.ask({"limit", "set", "disk/a", "5", "--actor", "ann", "--ttl", "730d"}),
              Has(R"({"exit":0})"));
  EXPECT_THAT(daemon.allot({"explain", "disk/a", "1"}).out,
              testing::ContainsRegex("available of 5\n  limit from an override by ann until [^ ]*Z\n  ok\n"));
}

TEST_F(Admin, ReconcileRespectsLaterCommitsAndAppliesOnce) {
  daemon.ask({"consume", "disk/a", "70"});
  const std::string position = daemon.ask({"status"}).at("position").dump();
  const std::string scan = "Quota;Actual\r\ndisk/a;40\r\n";
  EXPECT_THAT(
      daemon.ask({"reconcile", "-"}, scan),
      Has(R"({"exit":1, "differences":[{"quota":"disk/a", "booked":70, "actual":40, "applied":false}]})"));
  daemon.ask({"consume", "disk/a", "5"});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(daemon.ask({"reconcile", "-", "--as-of", position, "--apply"}, scan), Has(R"({"exit":0})"));
    EXPECT_THAT(daemon.ask({"query", "disk/a"}), Has(R"({"committed":45})"));
    EXPECT_THAT(daemon.ask({"query", "disk"}), Has(R"({"committed":45})"));
  }
}

TEST_F(Admin, ReconcileRefusesABadScanWhole) {
  EXPECT_THAT(daemon.ask({"reconcile", "-"}, "quota,actual\ndisk/a,1\ndisk/a,2\n"),
              IsInvalid(":3: \"disk/a\" is already on line 2"));
  EXPECT_THAT(daemon.ask({"reconcile", "-"}, "quota,actual\ndisk/a,1EiB\n"), IsInvalid("out of range"));
  EXPECT_THAT(daemon.ask({"reconcile", "-", "--apply"}, "quota,actual\n"), IsInvalid("--as-of"));
}

}  // namespace
}  // namespace allot::harness
