// What systemd and its journal get from the daemon.
#include "daemon/monitor/sampling/health.hpp"
#include "tests/system/monitor/fixture.hpp"

#include <sys/un.h>

namespace allot::harness {
namespace {

// A NOTIFY_SOCKET for this process and its children.
class ServiceManager {
 public:
  ServiceManager() {
    const std::string path = folder_.path() / "notify";
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    setenv("NOTIFY_SOCKET", path.c_str(), 1);
  }
  ~ServiceManager() { unsetenv("NOTIFY_SOCKET"); }

  // Since the last call.
  std::string news() {
    std::string all;
    std::array<char, 256> bytes{};
    for (ssize_t size = 0; (size = recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT)) > 0;)
      all.append(bytes.data(), size).push_back('\n');
    return all;
  }
  bool hears(const char* word) {
    return eventually([&] { return news().find(word) != std::string::npos; });
  }

 private:
  TempDir folder_;
  shm::Descriptor socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

// `allotd` on the files of a daemon that is stopped, through a shell that ends in `exec "$@"`.
Words allotd_through(const std::string& script, const Daemon& daemon, const Words& flags = {}) {
  Words words{"sh",
              "-c",
              script + R"( exec "$@")",
              "sh",
              built_programs() / "allotd",
              "--config",
              daemon.config_path(),
              "--data-dir",
              daemon.data_dir(),
              "--socket",
              daemon.socket()};
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

TEST(Systemd, HearsOfReadinessLifeAndStopping) {
  Daemon daemon("");
  daemon.stop();
  ServiceManager manager;
  Process service(allotd_through("WATCHDOG_USEC=100000 WATCHDOG_PID=$$", daemon));
  ASSERT_TRUE(manager.hears("READY=1"));
  EXPECT_EQ(daemon.allot({"status"}).code, 0);
  EXPECT_TRUE(manager.hears("WATCHDOG=1") && manager.hears("WATCHDOG=1"));
  service.signal(SIGTERM);
  EXPECT_TRUE(manager.hears("STOPPING=1"));
  EXPECT_EQ(service.wait().code, 0);
}

TEST(Systemd, TheWatchdogStarvesWhileAnyOneEngineIsHeldUp) {
  using Health = monitor::HealthCheck::Health;
  const TempDir segments("/dev/shm");
  const std::array<TempDir, 2> folders;
  const auto config = std::make_shared<const config::Config>(
      config::parse("segment = {directory = '" + segments.path().string() + "'}", "test"));
  core::Core first(folders[0].path(), config, [] {});
  core::Core second(folders[1].path(), config, [] {});
  ServiceManager manager;
  const monitor::HealthCheck health({&first, &second}, 400ms);
  ASSERT_TRUE(manager.hears("WATCHDOG=1"));

  std::promise<void> let_go;
  second.post([held = let_go.get_future().share()](engine::Engine&) { held.wait(); });
  ASSERT_TRUE(eventually([&] {
    manager.news();
    return health.health(1) == Health::paused && health.health(0) == Health::ready;
  }));
  manager.news();
  std::this_thread::sleep_for(400ms);
  EXPECT_EQ(manager.news(), "");
  EXPECT_EQ(health.worst_health(), Health::paused);
  let_go.set_value();
  EXPECT_TRUE(manager.hears("WATCHDOG=1"));
}

class Logs : public testing::Test {
 protected:
  static constexpr const char* kOnJournal = "JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2)";

  // Of a daemon that starts, refuses a config and stops; and then fails to start with it.
  std::string log_of(const std::string& script, const Words& flags = {}) {
    daemon_.stop();
    Process service(allotd_through(script, daemon_, flags));
    EXPECT_EQ(daemon_.allot({"status", "--wait", "60s"}).code, 0);
    daemon_.write_config(R"("li\nmt\"" = 1)");
    EXPECT_EQ(daemon_.allot({"reload"}).code, 2);
    service.signal(SIGTERM);
    const std::string log = service.wait().err;
    return log + run(allotd_through(script, daemon_, flags)).err;
  }

 private:
  Daemon daemon_{""};
};

TEST_F(Logs, ForTheJournalHavePrioritiesAndNoTimes) {
  const std::string log = log_of(kOnJournal);
  EXPECT_THAT(log, AllOf(HasSubstr("<6>ready on "), HasSubstr("<3>keeping the old config"),
                         ContainsRegex("<2>[^\n]*unknown key")));
  EXPECT_THAT(lines_of(log), testing::Each(testing::MatchesRegex("<[2-6]>[^0-9].*")));
}

TEST_F(Logs, AreForPeopleIfTheJournalIsAnotherStream) {
  EXPECT_THAT(
      log_of("JOURNAL_STREAM=1:1", {"--log-level", "warning"}),
      AllOf(ContainsRegex("[0-9]Z error: keeping"), HasSubstr("\nallotd: "), Not(HasSubstr("ready on"))));
}

TEST_F(Logs, AsJsonAreOneObjectALine) {
  std::set<std::string> levels;
  for (const std::string& line : lines_of(log_of("", {"--log-format", "json"}))) {
    const Json entry = Json::parse(line);
    EXPECT_THAT(entry.at("time").get<std::string>(), testing::MatchesRegex("2[-0-9]+T[0-9:.]+Z"));
    EXPECT_NE(entry.at("message"), "");
    levels.insert(entry.at("level").get<std::string>());
  }
  EXPECT_THAT(levels, testing::IsSupersetOf({"info", "error", "critical"}));
}

}  // namespace
}  // namespace allot::harness
