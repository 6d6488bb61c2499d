// The daemon under the limits of the packaged unit, and on an old kernel.
#include "tests/system/monitor/fixture.hpp"

#include <absl/strings/ascii.h>
#include <seccomp.h>

#include <thread>

namespace allot::harness {
namespace {

Words unit_values(const std::string& key) {
  Words values;
  for (const std::string& line :
       lines_of(read_file(ALLOT_SOURCE_DIR "/daemon/packaging/debian/allot.service"))) {
    if (line.starts_with(key + "=")) values.push_back(line.substr(key.size() + 1));
  }
  return values;
}

// A call, or a group as this machine's systemd has it.
void expand_calls(const std::string& name, const std::function<void(const std::string&)>& take) {
  if (!name.starts_with('@')) return take(name);
  for (const std::string& line : lines_of(run({"systemd-analyze", "syscall-filter", name}).out)) {
    const std::string member(absl::StripAsciiWhitespace(line));
    if (line.starts_with(' ') && !member.starts_with('#')) expand_calls(member, take);
  }
}

std::set<std::string> calls_of_the_unit() {
  std::set<std::string> allowed;
  for (const std::string& value : unit_values("SystemCallFilter")) {
    const bool forbids = value.starts_with('~');
    for (const std::string& name : Words(absl::StrSplit(value.substr(forbids ? 1 : 0), ' '))) {
      expand_calls(name, [&](const std::string& call) {
        if (forbids) allowed.erase(call);
        if (!forbids) allowed.insert(call);
      });
    }
  }
  return allowed;
}

// A filter binds the thread that loads it, and the processes that it starts.
void under_filter(const std::set<std::string>& calls, std::uint32_t action, std::uint32_t otherwise,
                  const std::function<void()>& body) {
  const std::jthread thread([&] {
    const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(otherwise), seccomp_release);
    for (const std::string& call : calls) {
      if (const int number = seccomp_syscall_resolve_name(call.c_str()); number >= 0)
        seccomp_rule_add(filter.get(), action, number, 0);
    }
    ASSERT_EQ(seccomp_load(filter.get()), 0);
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  });
}

void take_the_rare_paths(const std::string& key, const std::string& config) {
  ASSERT_EQ(chown(key.c_str(), geteuid(), getegid()), -1) << "the filter is not on";
  Daemon daemon(config);
  const auto comes_to = [&](const char* counter) {
    return eventually([&] { return daemon.ask({"status"}).value(counter, 0) > 0; });
  };
  httplib::Client web(address_of(daemon));
  web.set_read_timeout(kPatience);
  web.set_bearer_token_auth("gateway");
  EXPECT_EQ(web.Post("/v1/consume", R"({"quota":"tokens/a","amount":1})", "application/json").value().status,
            200);
  EXPECT_EQ(daemon
                .allot({"ingest", "-"},
                       R"({"specversion":"1.0","id":"1","source":"s","type":"calls","subject":"a",)"
                       R"("time":"2024-09-03T10:00:00Z","data":{"quantity":5}})")
                .code,
            0);
  EXPECT_TRUE(comes_to("scans"));
  EXPECT_TRUE(eventually([&] {
    daemon.ask({"limit", "set", "jobs", "2", "--reason", std::string(900, 'x')});
    return std::filesystem::exists(daemon.folder().path() / "archive/0000000001.log");
  }));
  daemon.lose_segment();
  EXPECT_TRUE(comes_to("rebuilds"));
  EXPECT_EQ(daemon.allot({"reload"}).code, 0);
  EXPECT_EQ(daemon.allot({"billing", "rebuild"}).code, 0);
  EXPECT_THAT(daemon.ask({"status"}), Has(R"({"alerts_raised": 0})"));
  EXPECT_THAT(daemon.log(), Not(HasSubstr("not permitted")));
  daemon.kill();

  ASSERT_EQ(daemon.allot({"key", "rotate", key}).code, 0);
  daemon.start();
  EXPECT_THAT(daemon.ask({"status"}), Has(R"({"metering": {"key_generation": 2, "facts": 1}})"));
  EXPECT_THAT(daemon.ask({"query", "tokens/a"}), Has(R"({"committed": 1})"));
  EXPECT_EQ(daemon.stop().code, 0);
}

TEST(PackagedUnit, KeyRotationAndTheOtherRarePathsWorkUnderItsSystemCallFilter) {
  REQUIRE_PROGRAM("systemd-analyze");
  ASSERT_THAT(unit_values("SystemCallErrorNumber"), testing::ElementsAre("EPERM"));
  const TempDir folder;
  const std::string key = folder.path() / "key";
  ASSERT_EQ(run({built_programs() / "allot", "key", "new", key}).code, 0);
  const std::string config = watched_config(fmt::format(R"(
[encryption]
key_file = '{}'
[ledger]
file_size = '4KiB'
keep_for = '1s'
archive = 'archive'
[[reconcile]]
every = '1s'
command = ['sh', '-c', 'echo quota,actual; echo many/idle,0']
[[principal]]
name = 'gateway'
token_sha256 = '{}'
scopes = ['reserve']
quotas = ['*']
)",
                                                        key, crypto::sha256_hex("gateway")));
  under_filter(calls_of_the_unit(), SCMP_ACT_ALLOW, SCMP_ACT_ERRNO(EPERM),
               [&] { take_the_rare_paths(key, config); });
}

// systemd.unit(5): an interval of 0 turns the start limit off. daemon/packaging/check.sh sees it in force.
TEST(PackagedUnit, KeepsTryingToStartWithAPause) {
  EXPECT_THAT(unit_values("StartLimitIntervalSec"), testing::ElementsAre("0"));
  EXPECT_THAT(unit_values("Restart"), testing::ElementsAre("on-failure"));
  EXPECT_THAT(unit_values("RestartSec"), testing::ElementsAre("1"));
}

// Linux 5.1 to 5.5 answer IORING_REGISTER_PROBE with EINVAL, as they do IORING_OP_WRITE.
TEST(OldKernel, AnIoUringThatListsNoWriteIsNotUsed) {
  under_filter({"io_uring_register"}, SCMP_ACT_ERRNO(EINVAL), SCMP_ACT_ALLOW, [] {
    const Daemon daemon("quota = [{name = 'q', limit = 1}]");
    EXPECT_THAT(daemon.ask({"status"}), Has(R"({"io": "pwrite"})"));
    EXPECT_THAT(daemon.ask({"consume", "q", "1"}), Has(R"({"status": "ok"})"));
    EXPECT_THAT(daemon.log(), HasSubstr("io_uring is not available"));
  });
}

}  // namespace
}  // namespace allot::harness
