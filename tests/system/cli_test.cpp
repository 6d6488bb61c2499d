#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

using testing::HasSubstr;

class Cli : public testing::Test {
 protected:
  std::string reserve(const Words& pairs) {
    Words words{"reserve", "--ttl", "1h"};
    words.insert(words.end(), pairs.begin(), pairs.end());
    return daemon.ask(words).at("id");
  }

  Daemon daemon{R"(quota = [
    {name = "pool", limit = 100},
    {name = "pool/*", limit = 60},
    {name = "disk", limit = "10TiB"},
    {name = "calls", rate = "1/h"},
  ])"};
};

TEST_F(Cli, APartCommitGivesTheRestBackOnEveryLevel) {
  const Json hold = daemon.ask({"reserve", "pool/a", "50", "--ttl", "1h"});
  EXPECT_THAT(hold, Has(R"({"status":"ok", "exit":0, "available":10, "replayed":false})"));
  EXPECT_THAT(hold.at("expires_at").get<std::string>(), testing::MatchesRegex("20..-..-..T.*Z"));
  EXPECT_THAT(daemon.ask({"query", "pool"}),
              Has(R"({"limit":100, "reserved":50, "committed":0, "stale":false})"));
  EXPECT_THAT(daemon.ask({"commit", hold.at("id"), "20"}), Has(R"({"exit":0, "state":"committed"})"));
  EXPECT_THAT(daemon.ask({"query", "pool/a"}), Has(R"({"reserved":0, "committed":20, "available":40})"));
  EXPECT_THAT(daemon.verify(), Has(R"({"quotas":{"pool":{"committed":20, "reserved":0}}})"));
}

TEST_F(Cli, ARefusalNamesTheLevelAndExitsWithOne) {
  reserve({"pool/a", "60"});
  EXPECT_THAT(daemon.ask({"reserve", "pool/b", "50"}),
              Has(R"({"status":"exhausted", "exit":1, "quota":"pool", "available":40})"));
  EXPECT_THAT(daemon.allot({"reserve", "pool/b", "50"}).err, HasSubstr("\"pool\" has 40 left"));
  EXPECT_THAT(daemon.ask({"reserve", "pool/b", "61"}),
              Has(R"({"status":"never_fits", "retry_after_ms":null})"));
  EXPECT_THAT(daemon.ask({"consume", "nowhere", "1"}), Has(R"({"status":"unknown_quota", "exit":1})"));
  EXPECT_THAT(daemon.ask({"consume", "calls", "1"}), Has(R"({"exit":0, "available":0})"));
  EXPECT_GT(daemon.ask({"consume", "calls", "1"}).at("retry_after_ms"), 3'000'000);
}

TEST_F(Cli, ARefusalForASiblingsGuaranteeDoesNotJustSayThatEnoughIsLeft) {
  daemon.write_config(
      "quota = [{name = 'slots', limit = 12}, {name = 'slots/a', limit = 12},"
      " {name = 'slots/b', limit = 12, guarantee = 2}]");
  daemon.restart();
  EXPECT_THAT(daemon.allot({"reserve", "slots/a", "11"}).err,
              HasSubstr("\"slots\" has 12 left, which is kept for others by a guarantee"));
}

TEST_F(Cli, RepeatedSettlementsAnswerRightlyAlsoAfterARestart) {
  const std::string spent = reserve({"pool/a", "5", "disk", "1KiB"});
  const std::string returned = reserve({"pool/a", "5"});
  EXPECT_THAT(daemon.ask({"commit", spent, "6", "1"}), Has(R"({"status":"exceeds_hold", "state":"held"})"));
  EXPECT_THAT(daemon.ask({"commit", spent, "1", "2", "3"}), IsInvalid("each quota"));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(daemon.ask({"commit", spent, "3", "1000"}), Has(R"({"status":"ok", "state":"committed"})"));
    EXPECT_THAT(daemon.ask({"commit", spent, "4", "1000"}),
                Has(R"({"status":"already_committed", "exit":1})"));
    EXPECT_THAT(daemon.ask({"release", returned}), Has(R"({"status":"ok", "state":"released"})"));
    EXPECT_THAT(daemon.ask({"commit", returned}),
                Has(R"({"status":"already_released", "state":"released"})"));
    daemon.kill();
    daemon.start();
  }
  EXPECT_THAT(daemon.ask({"query", "disk"}), Has(R"({"committed":1000, "reserved":0})"));
}

TEST_F(Cli, AKeyFindsAndRepeatsItsGrant) {
  const std::string id = reserve({"pool/a", "5", "--key", "k"});
  EXPECT_THAT(daemon.ask({"reserve", "pool/a", "5", "--key", "k", "--ttl", "1h"}),
              Has(R"({"replayed":true})"));
  EXPECT_THAT(daemon.ask({"reserve", "pool/a", "6", "--key", "k"}), Has(R"({"status":"key_conflict"})"));
  EXPECT_EQ(daemon.ask({"show", "--quota", "pool/a", "--key", "k"}).at("id"), id);
  EXPECT_THAT(daemon.ask({"commit", "--quota", "pool/a", "--key", "k", "2"}), Has(R"({"exit":0})"));
  EXPECT_THAT(daemon.ask({"query", "pool"}), Has(R"({"committed":2, "reserved":0})"));
  EXPECT_THAT(daemon.ask({"show", "--quota", "pool/a", "--key", "x"}),
              Has(R"({"status":"unknown_reservation"})"));
}

TEST_F(Cli, ExtendMovesTheDeadline) {
  const std::string id = reserve({"pool/a", "5"});
  EXPECT_THAT(daemon.ask({"extend", id, "--ttl", "1ms"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(eventually([&] { return daemon.ask({"show", id}).at("state") == "expired"; }));
  EXPECT_THAT(daemon.ask({"commit", id}), Has(R"({"status":"expired", "exit":1})"));
}

TEST_F(Cli, FreeIsIdempotentByKeyAndBoundedByUsage) {
  daemon.ask({"consume", "pool/a", "50"});
  daemon.ask({"free", "pool/a", "20", "--key", "f"});
  EXPECT_THAT(daemon.ask({"free", "pool/a", "20", "--key", "f"}), Has(R"({"exit":0, "available":30})"));
  EXPECT_THAT(daemon.ask({"free", "pool/a", "31"}), Has(R"({"status":"exceeds_usage", "exit":1})"));
}

TEST_F(Cli, BadInputNamesItsCauseAndChangesNothing) {
  const std::vector<std::pair<Words, const char*>> cases{
      {{"reserve", "pool/a", "-5"}, "negative"},
      {{"consume", "pool/a", "-5"}, "negative"},
      {{"reserve", "pool/a", "18446744073709551616"}, "overflows"},
      {{"reserve", "pool/a", "1", "disk"}, "each QUOTA an AMOUNT"},
      {{"reserve", "pool//a", "1"}, "empty part"},
      {{"reserve", "pool/\xff", "1"}, "UTF-8"},
      {{"reserve", "pool/a", "1", "--ttl", "30"}, "with a unit"},
      {{"reserve", "pool/a", "1", "--ttl", "0s"}, "--ttl"},
      {{"reserve", "pool/a", "1", "--key", ""}, "--key"},
      {{"reserve", "pool/a", "1", "--tll", "1s"}, "--tll"},
      {{"commit", "nonsense"}, "not a reservation id"},
      {{"release"}, "give either an ID"},
      {{"resreve"}, "no command \"resreve\""},
      {{"limit"}, "allot limit --help"},
      {{"limit", "set", "pool"}, "allot limit set --help"},
      {{"limit", "set", "pool/*", "1"}, "to change a template"},
      {{"limit", "set", "pool", "1", "--ttl", "0"}, "from 1 ms"},
      {{"list", "pool//a"}, "empty part"},
      {{"free", "calls", "1"}, "only a capacity can be freed"},
      {{}, "give a command"},
  };
  for (const auto& [words, cause] : cases) EXPECT_THAT(daemon.ask(words), IsInvalid(cause));
  EXPECT_THAT(daemon.verify(), Has(R"({"events":0})"));
}

TEST_F(Cli, UsersTextCannotDriveTheTerminal) {
  EXPECT_THAT(daemon.allot({"query", "pool/\x1b[2J"}).err, HasSubstr("pool/\\x1b[2J"));
}

TEST_F(Cli, ColumnsLineUpAfterWideCharacters) {
  daemon.ask({"consume", "pool/東京", "1"});
  daemon.ask({"consume", "pool/abcd", "1"});
  EXPECT_THAT(daemon.allot({"list", "pool/"}).out,
              testing::AllOf(HasSubstr("\npool/東京     60"), HasSubstr("\npool/abcd     60")));
}

TEST_F(Cli, GlobalFlagsWorkAnywhereAndNamesMayLookLikeCommands) {
  const std::string program = built_programs() / "allot";
  EXPECT_THAT(run({program, "query", "--json", "pool", "--socket", daemon.socket()}).json(),
              Has(R"({"limit":100})"));
  EXPECT_EQ(run({"env", "ALLOT_SOCKET=" + daemon.socket(), program, "status"}).code, 0);
  EXPECT_THAT(daemon.ask({"query", "status"}), Has(R"({"status":"unknown_quota"})"));
  EXPECT_THAT(daemon.allot({"run", "--help"}).out, HasSubstr("125"));
}

TEST_F(Cli, WithNoDaemonChangesExitWithThreeAndQueriesAreStale) {
  daemon.ask({"consume", "pool/a", "7"});
  daemon.kill();
  EXPECT_THAT(daemon.ask({"reserve", "pool/a", "1"}), Has(R"({"status":"unavailable", "exit":3})"));
  EXPECT_THAT(daemon.ask({"status", "--wait", "50ms"}), Has(R"({"status":"unavailable", "exit":3})"));
  EXPECT_THAT(daemon.ask({"query", "pool"}), Has(R"({"committed":7, "stale":true, "exit":0})"));
  daemon.launch();
  EXPECT_THAT(daemon.ask({"status", "--wait", "50s"}), Has(R"({"status":"ok"})"));
}

TEST_F(Cli, ListingsHaveOneObjectALine) {
  const std::string id = reserve({"pool/a", "5"});
  const Json quotas = daemon.allot({"list", "pool", "--json"}).json_lines();
  EXPECT_THAT(quotas,
              testing::UnorderedElementsAre(Has(R"({"status":"ok", "quota":"pool", "reserved":5})"),
                                            Has(R"({"status":"ok", "quota":"pool/a", "available":55})")));
  EXPECT_THAT(daemon.allot({"list"}).out, HasSubstr("10,995,116,277,760"));
  EXPECT_THAT(daemon.allot({"holds", "pool", "--json"}).json_lines(),
              testing::ElementsAre(Has(R"({"quotas":{"pool/a":5}})")));
  EXPECT_THAT(daemon.allot({"holds", "pool/a"}).out, HasSubstr(id));
}

TEST(Demo, ShowsRefusalsAReclaimedHoldAndAVerifiedLedger) {
  const Finished demo = run({"env", "PATH=" + built_programs().string() + ":/usr/bin:/bin",
                             ALLOT_SOURCE_DIR "/docs/examples/demo.sh"});
  EXPECT_EQ(demo.code, 0) << demo;
  EXPECT_THAT(demo.out, testing::AllOf(HasSubstr("exhausted"), HasSubstr(" expire "),
                                       HasSubstr("equal the counters"), HasSubstr("no request was lost")));
}

}  // namespace
}  // namespace allot::harness
