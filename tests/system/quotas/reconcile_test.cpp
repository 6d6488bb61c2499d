#include <csignal>
#include <thread>

#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

using testing::HasSubstr;

class Reconciling : public testing::Test {
 protected:
  std::string position() { return daemon.ask({"status"}).at("position").dump(); }
  Json apply(const std::string& as_of, const std::string& rows) {
    return daemon.ask({"reconcile", "-", "--as-of", as_of, "--apply"}, "quota,actual\n" + rows);
  }
  std::uint64_t committed(const std::string& quota) { return daemon.ask({"query", quota}).at("committed"); }
  void schedule(const std::string& job) {
    daemon.write_config(quotas + "[[reconcile]]\nevery = '100ms'\n" + job);
    ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"exit":0})"));
  }
  bool alert_says(const std::string& words) {
    return eventually(
        [&] { return daemon.ask({"status"}).at("alerts").dump().find(words) != std::string::npos; });
  }

  const std::string quotas =
      "[[quota]]\nname = 'disk'\nlimit = '1G'\n[[quota]]\nname = 'disk/*'\nlimit = '1M'\n";
  Daemon daemon{quotas};
};

TEST_F(Reconciling, RunsAtOnceAndAfterACrashBookOneAttributedChange) {
  daemon.ask({"consume", "disk/a", "70"});
  const std::string as_of = position();
  daemon.ask({"consume", "disk/a", "5"});
  const Words command =
      daemon.command({"reconcile", daemon.folder().write("scan.csv", "quota,actual\ndisk/a,40\n"), "--as-of",
                      as_of, "--apply", "--actor", "ann", "--reason", "drift"});
  std::array<Process, 3> runs{Process(command), Process(command), Process(command)};
  for (Process& each : runs) EXPECT_EQ(each.wait().code, 0);
  daemon.kill();
  daemon.start();
  EXPECT_EQ(run(command).code, 0);
  EXPECT_EQ(committed("disk/a"), 45);
  EXPECT_EQ(committed("disk"), 45);
  const Json booked =
      daemon.allot({"--json", "ledger", "dump", "--data-dir", daemon.data_dir(), "--kind", "reconcile"})
          .json_lines();
  ASSERT_EQ(booked.size(), 2);
  EXPECT_THAT(booked[0],
              Has(R"({"actor":"ann", "reason":"drift", "quotas":{"disk/a":-30}, "as_of":)" + as_of + "}"));
}

TEST_F(Reconciling, AppliesWhatItCanAndExitsWithOneForTheRest) {
  EXPECT_THAT(
      apply(position(), "disk/a,1\nfiles/a,2\n"),
      Has(R"({"exit":1, "differences":[{"applied":true}, {"applied":false, "obstacle":"unknown_quota"}]})"));
}

TEST_F(Reconciling, RefusesAPositionThatIsFutureMistypedOrPruned) {
  const std::string early = position();
  EXPECT_THAT(apply(early + "000", "disk/a,1\n"), IsInvalid("past the ledger's end"));
  EXPECT_THAT(apply("0", "disk/a,1\n"), IsInvalid("not a position"));
  daemon.ask({"consume", "disk/a", "1"});
  EXPECT_THAT(apply(std::to_string(std::stoull(position()) - 49), "disk/a,1\n"), IsInvalid("not a position"));

  daemon.write_config(quotas + "[ledger]\nfile_size = '4KiB'\nkeep_size = 1\n");
  daemon.ask({"reload"});
  ASSERT_TRUE(eventually([&] {
    daemon.ask({"limit", "set", "disk/a", "5", "--reason", std::string(2000, 'x')});
    return !std::filesystem::exists(daemon.data_dir() + "/ledger/0000000001.log");
  }));
  EXPECT_THAT(apply(early, "disk/a,9\n"), IsInvalid("retention"));
  EXPECT_EQ(committed("disk/a"), 1);
}

TEST_F(Reconciling, TheManualsScriptBringsTheLedgerStateToWhatDuFinds) {
  const TempDir files;
  for (const char* tenant : {"acme", "a \"b\", c"}) std::filesystem::create_directory(files.path() / tenant);
  files.write("acme/video", std::string(300'000, 'x'));
  files.write("a \"b\", c/note", "hello");
  const auto du = [&](const char* tenant) {
    return std::stoull(run({"du", "-sb", files.path() / tenant}).out);
  };
  daemon.ask({"consume", "disk/acme", "900000"});
  schedule("apply = true\nalert_above = '100k'\ncommand = ['sh', '" ALLOT_SOURCE_DIR
           "/docs/examples/scan.sh', '" +
           files.path().string() + "']\n");
  EXPECT_TRUE(eventually([&] { return committed("disk") == du("acme") + du("a \"b\", c"); }));
  EXPECT_EQ(committed("disk/acme"), du("acme"));
  EXPECT_TRUE(eventually([&] { return daemon.ask({"status"}).at("scans") >= 3; }));
  EXPECT_THAT(daemon.log(), HasSubstr("disk/acme is booked at 900000"));
  EXPECT_THAT(daemon.ask({"status"}), Has(R"({"alerts_raised":1, "alerts":[]})"));
}

TEST_F(Reconciling, AFileCountsAsOfWhenItWasWrittenAlsoAfterARestart) {
  daemon.ask({"consume", "disk/a", "70"});
  const auto let_the_files_clock_tick = [] { std::this_thread::sleep_for(std::chrono::milliseconds(30)); };
  let_the_files_clock_tick();
  daemon.folder().write("scan.csv", "quota,actual\ndisk/a,40\n");
  let_the_files_clock_tick();
  daemon.ask({"consume", "disk/a", "5"});
  schedule("apply = true\nfile = 'scan.csv'\n");
  for (int start = 0; start < 2; ++start, daemon.restart()) {
    ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("scans") == 1; }));
    EXPECT_EQ(committed("disk/a"), 45);
  }
}

TEST_F(Reconciling, AnAlertStandsForADifferenceOrAFailureUntilItsJobLeavesTheConfig) {
  schedule("alert_above = 9\ncommand = ['printf', 'quota,actual\\ndisk/a,10\\n']\n");
  EXPECT_TRUE(alert_says("disk/a is booked at 0 and is really 10"));
  EXPECT_THAT(daemon.allot({"status"}).out, HasSubstr("really 10"));
  schedule(
      "apply = true\ncommand = ['sh', '-c', 'printf \"quota,actual\\ndisk/a,1\\n\"; echo oops >&2; exit "
      "3']\n");
  EXPECT_TRUE(alert_says("exited with 3: oops"));
  schedule("apply = true\ncommand = ['printf', 'quota,actual\\ndisk/a,1\\ndisk/b,-2\\n']\n");
  EXPECT_TRUE(alert_says("its output:3"));
  schedule("command = ['./missing']\n");
  EXPECT_TRUE(alert_says("cannot run"));
  daemon.write_config(quotas);
  daemon.ask({"reload"});
  EXPECT_THAT(daemon.ask({"status"}), Has(R"({"alerts":[]})"));
  EXPECT_EQ(committed("disk/a"), 0);
}

TEST_F(Reconciling, ScansThatHangHoldUpNothingAndEndWithTheDaemon) {
  const std::string job = "command = ['sh', '-c', 'echo $$ >> pids; exec sleep 600']\n";
  const std::string another = "[[reconcile]]\nevery = '1s'\n" + job;
  const Path pids = daemon.folder().write("pids", "");
  schedule(job + another + another);
  ASSERT_TRUE(eventually([&] { return std::ranges::count(read_file(pids), '\n') == 3; }));
  EXPECT_THAT(daemon.ask({"reload"}), Has(R"({"exit":0})"));
  EXPECT_THAT(apply(position(), "disk/a,1\n"), Has(R"({"exit":0})"));
  EXPECT_EQ(daemon.stop().code, 0);
  EXPECT_EQ(std::ranges::count(read_file(pids), '\n'), 3);
  const Path program = "/proc/" + std::to_string(std::stoi(read_file(pids))) + "/exe";
  std::error_code gone;
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(program, gone); }));
}

}  // namespace
}  // namespace allot::harness
