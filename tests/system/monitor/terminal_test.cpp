// `allot top`, and the progress of long commands.
#include "tests/system/monitor/fixture.hpp"

#include <absl/strings/str_join.h>

namespace allot::harness {
namespace {

// A real terminal, running a shell script in which `allot` is the daemon's.
class Tmux {
 public:
  Tmux(const Daemon& daemon, const std::string& script) {
    EXPECT_TRUE(eventually([&] { return std::filesystem::exists(socket_); }));
    const std::string path = folder_.write(
        "script", fmt::format("allot() {{ '{}' \"$@\"; }}\ntrap : INT\n{}\necho \"exit $?\"; read _",
                              absl::StrJoin(daemon.command({}), "' '"), script));
    tell({"new-session", "-d", "-x", "100", "-y", "30", "sh", path});
  }

  std::string tell(Words words) const {
    words.insert(words.begin(), {"tmux", "-u", "-S", socket_});
    return run(words).out;
  }
  [[nodiscard]] std::string text() const { return tell({"capture-pane", "-p"}); }
  [[nodiscard]] testing::AssertionResult comes_to_show(const testing::Matcher<std::string>& matcher) const {
    if (eventually([&] { return matcher.Matches(text()); }, 30s)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << text();
  }

 private:
  TempDir folder_;
  std::string socket_ = folder_.path() / "tmux";
  Process server_{{"tmux", "-D", "-u", "-f", "/dev/null", "-S", socket_}};
};

TEST(Top, GivesRatesWaitersAndHoldersAsJson) {
  const Daemon daemon(watched_config());
  const Client client = connect_to(daemon);
  const auto first = client.reserve(client.quota("jobs"), 1, {.ttl = 1h});
  const auto second = client.reserve(client.quota("tokens/a"), 600, {.ttl = 1h});
  const Process waiter(daemon.command({"reserve", "jobs", "1", "--wait", "5m"}));
  const std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
      (void)client.reserve(client.quota("tokens/a"), 1);
      (void)client.reserve(client.quota("tokens/b"), 0);
    }
  });
  std::map<std::string, Json> quotas;
  Json frame;
  ASSERT_TRUE(eventually([&] {
    frame = daemon.ask({"top", "--interval", "200ms"});
    for (const Json& quota : frame.at("quotas")) quotas[quota["quota"]] = quota;
    return quotas["jobs"]["queue_length"] == 1 && quotas["tokens/a"]["refusals_per_second"] > 0 &&
           quotas["tokens/b"]["grants_per_second"] > 0 && frame["refusals_per_second"] > 0;
  })) << frame;
  EXPECT_THAT(quotas["tokens/a"], Has(R"({"reserved": 600, "limit": 600, "grants_per_second": 0})"));
  EXPECT_THAT(quotas["tokens/b"], Has(R"({"refusals_per_second": 0})"));
  EXPECT_THAT(frame,
              Has(R"({"holders": [{"command": "monitor_test", "quotas": {"jobs": 1, "tokens/a": 600}}]})"));
  EXPECT_EQ(frame["holders"][0]["pid"], getpid());
}

TEST(Top, PrintsAPlainTreeAwayFromATerminal) {
  Daemon daemon(watched_config());
  const Client client = connect_to(daemon);
  ASSERT_TRUE(spend(client, "tokens/a", 60) && spend(client, "tokens/b\u202e", 300));
  const Finished top = daemon.allot({"top", "tokens", "--interval", "100ms"});
  EXPECT_THAT(top.out,
              AllOf(ContainsRegex("tokens +█[^\n]* 36% +360 +0 +1000 [^\n]*\n├ b[^\n]* 50% [^\n]*\n└ a "),
                    Not(HasSubstr("\033")), Not(HasSubstr("\u202e")), Not(HasSubstr("jobs"))));
  EXPECT_EQ(daemon.allot({"top", "--json", "--count", "2", "--interval", "100ms"}).json_lines().size(), 2);
  EXPECT_THAT(daemon.ask({"top", "--interval", "1ms"}), IsInvalid("--interval"));
  EXPECT_THAT(daemon.ask({"top", "a//b"}), IsInvalid("cannot name"));
  daemon.stop();
  EXPECT_THAT(daemon.ask({"top"}), Has(R"({"status": "unavailable", "exit": 3})"));
}

TEST(Top, ReadsOnlySomeOfManyQuotasAndTheFullestAmongThem) {
  const Daemon daemon("quota = [{name = 'many/*', limit = 10}]\nmonitor = {max_quotas = 5}");
  open_many(connect_to(daemon));
  const Json frame = daemon.ask({"top", "--interval", "100ms"});
  EXPECT_EQ(frame["all_quotas"], false);
  EXPECT_LE(frame["quotas"].size(), 1005);
  EXPECT_THAT(frame["quotas"].dump(), HasSubstr("many/last"));
}

TEST(Top, FollowsKeysAResizeAndARestartAndGivesTheTerminalBack) {
  REQUIRE_PROGRAM("tmux");
  Daemon daemon(watched_config());
  for (int i = 10; i < 50; ++i) ASSERT_TRUE(spend(connect_to(daemon), fmt::format("many/{}", i), 1));
  const Tmux terminal(daemon,
                      "echo before; mode=$(stty -g); allot top --interval 100ms && [ $mode = $(stty -g) ]");
  ASSERT_TRUE(terminal.comes_to_show(AllOf(HasSubstr("many/10"), HasSubstr("rows 1-25 of 43"))));
  ASSERT_EQ(daemon.allot({"reserve", "many/日本語", "10", "--ttl", "1h"}).code, 0);
  EXPECT_TRUE(terminal.comes_to_show(ContainsRegex("WAIT\nmany/日本語 ▒.*HOLDING\n[^\n]* many/日本語=10")));
  terminal.tell({"send-keys", "s", "s", "s", "End"});
  EXPECT_TRUE(
      terminal.comes_to_show(AllOf(HasSubstr("sort: name"), HasSubstr("-44 of 44"), HasSubstr("trial"))));
  for (const char* size : {"1", "5"}) terminal.tell({"resize-window", "-x", size, "-y", size});
  terminal.tell({"resize-window", "-x", "80", "-y", "60"});
  EXPECT_TRUE(terminal.comes_to_show(AllOf(HasSubstr("rows 1-44 of 44"), HasSubstr("WAIT\n"))));
  daemon.stop();
  EXPECT_TRUE(terminal.comes_to_show(HasSubstr("unavailable: ")));
  daemon.start();
  EXPECT_TRUE(terminal.comes_to_show(HasSubstr("many/49")));
  terminal.tell({"send-keys", "q"});
  EXPECT_TRUE(terminal.comes_to_show(testing::StartsWith("before\nexit 0\n")));
}

TEST(Progress, ShowsOnlyOnATerminalAndLeavesNothingBehind) {
  REQUIRE_PROGRAM("tmux");
  Daemon daemon(watched_config());
  const std::string event = daemon.folder().write(
      "event", R"({"specversion":"1.0","id":"1","source":"s","type":"calls","subject":"a",)"
               R"("time":"2024-09-03T10:00:00Z","data":{"quantity":1}})"
               "\n");
  const std::string go_on = daemon.folder().path() / "go-on";
  const Tmux terminal(daemon, fmt::format("until [ -e {} ]; do cat {}; sleep 0.1; done | allot ingest -\n"
                                          "read _; allot usage a 2024-09",
                                          go_on, event));
  EXPECT_TRUE(terminal.comes_to_show(ContainsRegex("^Sent [0-9]+ events, 1 accepted")));
  write_file(go_on, "");
  EXPECT_TRUE(terminal.comes_to_show(testing::StartsWith("1 accepted, ")));
  daemon.process().signal(SIGSTOP);
  Process piped(daemon.command({"usage", "a", "2024-09"}));
  terminal.tell({"send-keys", "Enter"});
  EXPECT_TRUE(terminal.comes_to_show(HasSubstr("Waiting for billing (")));
  daemon.process().signal(SIGCONT);
  EXPECT_TRUE(terminal.comes_to_show(AllOf(HasSubstr("\nUsage of a"), Not(HasSubstr("Waiting")))));
  EXPECT_EQ(piped.wait().err, "");
}

}  // namespace
}  // namespace allot::harness
