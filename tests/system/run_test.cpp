#include "tests/support/matchers.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace allot::harness {
namespace {

// Prints the id of a grandchild that has left the job's session and lost its parent.
constexpr const char* kEscapingJob = "(setsid sleep 100 & echo $!); ";

class RunCommand : public testing::Test {
 protected:
  [[nodiscard]] Words shell_job(const std::string& script, Words words = {}) const {
    words.insert(words.begin(), {"run", "jobs", "1"});
    words.insert(words.end(), {"--", "sh", "-c", script});
    return daemon.command(words);
  }
  static pid_t first_printed_id(const Process& job) {
    EXPECT_TRUE(eventually([&] { return job.out().ends_with('\n'); })) << job.err();
    return std::stoi(job.out());
  }
  static bool exists(pid_t pid) { return std::filesystem::exists("/proc/" + std::to_string(pid)); }
  bool slot_is_free() { return daemon.ask({"query", "jobs"}).at("reserved") == 0; }

  Daemon daemon{"quota = [{name = 'jobs', limit = 1, kind = 'concurrency'}, {name = 'credit', limit = 9}]"};
};

TEST_F(RunCommand, PassesOnStreamsArgumentsAndTheExitCode) {
  const Finished job = daemon.allot(
      {"run", "jobs", "1", "--", "sh", "-c", "cat; echo \"$@\" >&2; exit 7", "sh", "--json", "--"}, "in");
  EXPECT_EQ(job.code, 7);
  EXPECT_EQ(job.out, "in");
  EXPECT_EQ(job.err, "--json --\n");
  EXPECT_EQ(run(shell_job("kill -KILL $$")).code, 128 + SIGKILL);
  EXPECT_TRUE(slot_is_free());
}

TEST_F(RunCommand, SpendsOnlyWhenAsked) {
  daemon.allot({"run", "credit", "2", "--", "true"});
  daemon.allot({"run", "credit", "3", "--commit", "--", "true"});
  daemon.allot({"run", "credit", "4", "--commit", "--", "/no/such/program"});
  daemon.allot({"run", "credit", "1", "--commit", "--", "sh", "-c", "exit 125"});
  EXPECT_THAT(daemon.ask({"query", "credit"}), Has(R"({"committed":4, "reserved":0})"));
}

TEST_F(RunCommand, ExitsWith125IfTheCommandNeverStarted) {
  EXPECT_THAT(daemon.ask({"run", "jobs", "1", "--", "/no/such/program"}),
              Has(R"({"status":"invalid", "exit":125})"));
  EXPECT_THAT(daemon.ask({"run", "jobs", "1"}), Has(R"({"status":"invalid", "exit":125})"));
  EXPECT_THAT(daemon.ask({"reserve", "jobs", "1", "--ttl", "1h"}), Has(R"({"exit":0})"));
  EXPECT_THAT(daemon.ask({"run", "jobs", "1", "--wait", "20ms", "--", "echo"}),
              Has(R"({"status":"exhausted", "exit":125})"));
  daemon.stop();
  EXPECT_THAT(daemon.ask({"run", "jobs", "1", "--", "echo"}), Has(R"({"status":"unavailable", "exit":125})"));
}

TEST_F(RunCommand, WaitsItsTurn) {
  const std::string id = daemon.ask({"reserve", "jobs", "1", "--ttl", "1h"}).at("id");
  Process gives_up(shell_job("echo started"));
  Process waits(shell_job("echo started"));
  ASSERT_TRUE(eventually([&] { return daemon.ask({"query", "jobs"}).at("queue_length") == 2; }));
  gives_up.signal(SIGTERM);
  EXPECT_EQ(gives_up.wait().code, 125);
  EXPECT_EQ(gives_up.out() + waits.out(), "");
  daemon.ask({"release", id});
  EXPECT_EQ(waits.wait().out, "started\n");
}

TEST_F(RunCommand, ForwardsSignals) {
  Process job(shell_job("trap 'exit 9' TERM; sleep 100 & echo $!; wait"));
  first_printed_id(job);
  job.signal(SIGTERM);
  EXPECT_EQ(job.wait().code, 9);
  EXPECT_TRUE(slot_is_free());
}

TEST_F(RunCommand, KeepsExtendingTheHold) {
  Process job(shell_job("echo $$; exec sleep 100", {"--ttl", "400ms"}));
  first_printed_id(job);
  const Words extensions{"ledger", "dump", "--json", "--kind", "extend", "--data-dir", daemon.data_dir()};
  EXPECT_TRUE(
      eventually([&] { return daemon.allot(extensions).json_lines().size() > 5 && !slot_is_free(); }));
  job.signal(SIGTERM);
  EXPECT_EQ(job.wait().code, 128 + SIGTERM);
}

TEST_F(RunCommand, NothingOutlivesTheCommand) {
  Process job(shell_job(kEscapingJob));
  EXPECT_EQ(job.wait().code, 0);
  EXPECT_FALSE(exists(first_printed_id(job)));
}

TEST_F(RunCommand, KillingTheWrapperOrItsGroupEndsTheJobBeforeTheHold) {
  for (const int sign : {1, -1}) {
    Process job(shell_job(std::string(kEscapingJob) + "sleep 100", {"--ttl", "1h"}));
    const pid_t grandchild = first_printed_id(job);
    EXPECT_FALSE(slot_is_free());
    kill(sign * job.pid(), SIGKILL);
    EXPECT_TRUE(eventually([&] { return slot_is_free(); }));
    EXPECT_FALSE(exists(grandchild));
  }
}

TEST_F(RunCommand, KillingTheKeeperEndsTheJobToo) {
  Process job(shell_job(std::string(kEscapingJob) + "kill -KILL $PPID; sleep 100", {"--ttl", "1h"}));
  EXPECT_EQ(job.wait().code, 128 + SIGKILL);
  EXPECT_FALSE(exists(first_printed_id(job)));
  EXPECT_TRUE(eventually([&] { return slot_is_free(); }));
}

// In a session of its own, which has no terminal wherever the tests are run from.
class RunWithNoTerminal : public RunCommand {
 protected:
  [[nodiscard]] Words detached_job(const std::string& script) const {
    Words words = shell_job(script, {"--ttl", "1h"});
    words.insert(words.begin(), {"setsid", "--wait"});
    return words;
  }
  static std::string status_field(pid_t pid, const std::string& name) {
    const std::string status = read_file("/proc/" + std::to_string(pid) + "/status");
    const std::size_t start = status.find(name + ":\t");
    if (start == std::string::npos) return {};
    const std::string rest = status.substr(start + name.size() + 2);
    return rest.substr(0, rest.find('\n'));
  }
  static pid_t parent_of(pid_t pid) { return std::stoi(status_field(pid, "PPid")); }
};

TEST_F(RunWithNoTerminal, KillingBothOfItsProcessesEndsTheJobsChildren) {
  Process job(detached_job("trap '' HUP; sleep 100 & echo $!; wait"));
  const pid_t grandchild = first_printed_id(job);
  const pid_t keeper = parent_of(parent_of(grandchild));
  const pid_t wrapper = parent_of(keeper);
  EXPECT_EQ(status_field(keeper, "Name"), "quota-keeper");
  const int watch = static_cast<int>(syscall(SYS_pidfd_open, grandchild, 0));
  // Stopped first, so that neither can clean up after the other.
  for (const pid_t pid : {keeper, wrapper}) {
    kill(pid, SIGSTOP);
    EXPECT_TRUE(eventually([&] { return status_field(pid, "State").starts_with('T'); }));
  }
  for (const pid_t pid : {keeper, wrapper}) kill(pid, SIGKILL);
  pollfd ended{watch, POLLIN};
  EXPECT_EQ(poll(&ended, 1, 60'000), 1);
  close(watch);
  EXPECT_TRUE(eventually([&] { return slot_is_free(); }));
}

TEST_F(RunWithNoTerminal, TheCommandMayStartASession) {
  // A group's leader cannot, so `setsid` would fork and exit with 0.
  EXPECT_EQ(run(detached_job("exec setsid sh -c 'exit 7'")).code, 7);
}

TEST_F(RunWithNoTerminal, OnlyARequestToStopReachesTheJobsChildren) {
  // The outer shell runs its traps only once its child has ended.
  Process job(detached_job("trap 'echo noted' USR1; trap : TERM; sh -c 'echo $$; exec sleep 100'; exit $?"));
  const pid_t grandchild = first_printed_id(job);
  const pid_t wrapper = parent_of(parent_of(parent_of(grandchild)));
  for (const int signal : {SIGUSR1, SIGTERM}) kill(wrapper, signal);
  EXPECT_EQ(job.wait().code, 128 + SIGTERM);
  EXPECT_THAT(job.out(), testing::HasSubstr("noted"));
}

}  // namespace
}  // namespace allot::harness
