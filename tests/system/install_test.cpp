// The product as `cmake --install` leaves it, used from outside the checkout.
#include "tests/support/matchers.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <list>

namespace allot::harness {
namespace {

class Installed : public testing::Test {
 protected:
  void SetUp() override {
    const Finished install = run({"cmake", "--install", ALLOT_BINARY_DIR, "--prefix", prefix.path()});
    ASSERT_EQ(install.code, 0) << install;
  }

  [[nodiscard]] Daemon start_daemon(const std::string& config) const {
    return Daemon(config, prefix.path() / "bin");
  }

  // As a user's shell would, with the prefix on its paths.
  [[nodiscard]] Words script(const Daemon& daemon, const std::string& text) const {
    const std::string root = prefix.path();
    const std::string libraries = prefix.path() / ALLOT_LIBDIR;
    return {"env",
            "-C",
            daemon.folder().path(),
            "ALLOT_SOCKET=" + daemon.socket(),
            "SOURCE=" + source,
            "CMAKE_PREFIX_PATH=" + root,
            "PKG_CONFIG_PATH=" + libraries + "/pkgconfig",
            "PATH=" + root + "/bin:" + std::getenv("PATH"),
            "LDFLAGS=-Wl,-rpath," + libraries,
            "CFLAGS=" + sanitizer,
            "CXXFLAGS=" + sanitizer,
            "sh",
            "-ec",
            text};
  }
  void expect_to_work(const Daemon& daemon, const std::string& text) const {
    const Finished finished = Process(script(daemon, text)).wait(4 * kPatience);
    EXPECT_EQ(finished.code, 0) << finished;
  }

  TempDir prefix;
  const std::string source = ALLOT_SOURCE_DIR;
  const std::string sanitizer = std::string_view(ALLOT_SANITIZE).empty() ? "" : "-fsanitize=" ALLOT_SANITIZE;
};

constexpr const char* kFirstQuota = "quota = [{name = 'tokens/*', limit = 9000}]";

TEST_F(Installed, BuildsAProgramWithFindPackage) {
  const Daemon daemon = start_daemon(kFirstQuota);
  expect_to_work(daemon, R"(cmake -G Ninja "$SOURCE/docs/examples/first"; ninja; ./first)");
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed":1250, "reserved":0})"));
}

TEST_F(Installed, BuildsTheFirstProgramsWithPkgConfig) {
  const Daemon daemon = start_daemon(kFirstQuota);
  expect_to_work(daemon, R"(
      c++ -std=c++20 $CXXFLAGS $LDFLAGS "$SOURCE/docs/examples/first/first.cpp" $(pkg-config --cflags --libs allot)
      ./a.out
      sed -n '/^```c$/,/^```$/p' "$SOURCE/docs/reference/c.md" | grep -v '```' >first.c
      cc $CFLAGS $LDFLAGS first.c $(pkg-config --cflags --libs allot)
      ./a.out)");
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed":2500, "reserved":0})"));
}

TEST_F(Installed, DoesAllThatTheReadmeShowsAfterItsBuild) {
  const Daemon unused = start_daemon(kFirstQuota);
  expect_to_work(unused, R"(
      block() { sed -n '/^## Your first/,/^## Speed/p' "$SOURCE/README.md" | sed -n '/^```'$1'$/,/^```$/p' | grep -v '^```'; }
      block cpp >first.cpp
      block sh | grep -v '^./dev' | sed 's|^c++|& $CXXFLAGS $LDFLAGS|; s|^allotd --config allot.toml|& --data-dir own|' >steps.sh
      sed -i 's/"day"/"3650d"/' steps.sh  # or midnight could come in between
      export ALLOT_SOCKET=$PWD/own.sock
      trap 'kill $!; wait' EXIT
      . ./steps.sh
      allot --json query tokens | grep '"committed":1250,')");
}

TEST_F(Installed, ServesAllOfItsApiToStrictC11) {
  // A quota with a home needs a fleet but no etcd, so this is a port of ours on which nothing listens.
  const int no_etcd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(no_etcd, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(getsockname(no_etcd, reinterpret_cast<sockaddr*>(&address), &size), 0);
  const Daemon daemon = start_daemon(R"(
      quota = [{name = "tokens/*", limit = 100}, {name = "jobs", limit = 2, kind = "concurrency"},
               {name = "slow", rate = "1/h"}, {name = "ample", limit = "1T"},
               {name = "away", limit = 1, home = "b"}, {name = "spend/*", kind = "budget", limit = "5.00"}]
      billing = {budget = "spend/{tenant}"}
      meter = [{name = "bytes", unit = "byte"}, {name = "out", dimensions = ["model"]}]
      price = [{meter = "bytes", version = "a", unit_price = "2"}, {meter = "out", version = "a", unit_price = "0.01"}]
      fleet = {host = "a", billing = [{host = "a"}], endpoints = ["http://127.0.0.1:)" +
                                     std::to_string(ntohs(address.sin_port)) + "\"]}");
  expect_to_work(daemon, R"(
      cc -std=c11 -pedantic-errors -Wall -Wextra -Wstrict-prototypes -Werror $CFLAGS $LDFLAGS \
          "$SOURCE/tests/system/languages/c/whole_api.c" $(pkg-config --cflags --libs allot)
      ./a.out
      nm -D a.out | grep -o 'allot_.*@' | sort >used
      nm -D $(pkg-config --variable=libdir allot)/liballot.so | grep -o ' allot_[a-z_]*@' | sort | diff -w - used)");
  EXPECT_THAT(daemon.ask({"invoice", "show", "acme", "2024-09"}), Has(R"({"total":"21.00"})"));
  close(no_etcd);
}

// C's lines of the golden file change only with the soname, but that a struct may grow. C++'s change only
// with their node in allot.map.
TEST_F(Installed, KeepsTheReleasedAbi) {
  const Finished difference = run({"env", "-C", prefix.path(), "sh", "-ec",
                                   R"(sh "$0/describe_abi.sh" include $1/liballot.so | diff "$0/abi.txt" -)",
                                   source + "/tests/system/languages/c", ALLOT_LIBDIR});
  EXPECT_EQ(difference.code, 0) << difference;
}

TEST_F(Installed, HasManPagesWithNoWarnings) {
  const std::map<std::string, Words> wanted{
      {"allot.1", {"allot ledger verify", "--by hour|day|month", "--socket PATH", "SIGKILL"}},
      {"allot.3", {"allot_reserve_many(", "pkg-config"}},
      {"allot.toml.5", {"max_quotas", "aggregation", "currency_places"}},
      {"allotd.8", {"--data-dir DIR", "/run/allot/allot.sock"}}};
  for (const auto& [name, phrases] : wanted) {
    const Finished page = run({"env", "LC_ALL=C.UTF-8", "MANWIDTH=80", "man", "--warnings=w", "-M",
                               prefix.path() / "share/man", name});
    EXPECT_EQ(page.err, "") << name;
    for (const std::string& phrase : phrases) EXPECT_THAT(page.out, testing::HasSubstr(phrase)) << name;
    EXPECT_THAT(page.out, testing::Not(testing::ContainsRegex("```|\\| ---"))) << name;
  }
  EXPECT_TRUE(std::filesystem::exists(prefix.path() / "share/bash-completion/completions/allot"));
}

TEST_F(Installed, RunsTheStorageExample) {
  const Daemon daemon = start_daemon(read_file(ALLOT_SOURCE_DIR "/docs/examples/storage/allot.toml"));
  expect_to_work(daemon, R"(
      cmake -G Ninja "$SOURCE/docs/examples/storage"
      ninja
      head -c 300000 /dev/zero >file
      for name in 1 2 3 4 5 6 7 8; do ./storage put acme $name file 2>refusal.$name & done
      wait
      test $(grep -l 'exhausted disk/acme' refusal.* | wc -l) = 5
      set -- $(ls objects/acme)
      test $# = 3
      ./storage delete acme $1
      ./storage put acme $2 file && exit 1
      ./storage put acme/.. name file && exit 1
      test $(find objects -type f | wc -l) = 2)");
  EXPECT_THAT(daemon.ask({"query", "disk/acme"}), Has(R"({"committed":600000, "reserved":0})"));
}

TEST_F(Installed, RunsTheCiExample) {
  const Daemon daemon = start_daemon(read_file(ALLOT_SOURCE_DIR "/docs/examples/ci/allot.toml"));
  const auto job = [&](const std::string& team) {
    return script(daemon, R"(exec "$SOURCE/docs/examples/ci/ci-job.sh" )" + team +
                              " 1GiB sh -c 'until test -e go; do sleep 0.02; done; exit 7'");
  };
  const auto shows = [&](const char* quota, const char* figures) {
    return eventually([&] { return testing::Value(daemon.ask({"query", quota}), Has(figures)); });
  };
  std::list<Process> jobs;
  for (int count = 0; count < 3; ++count) jobs.emplace_back(job("search"));
  EXPECT_TRUE(shows("jobs/search", R"({"reserved":2, "queue_length":1})"));
  for (int count = 0; count < 2; ++count) jobs.emplace_back(job("mail"));
  EXPECT_TRUE(shows("jobs/mail", R"({"reserved":1})") &&
              shows("jobs", R"({"reserved":3, "queue_length":1})"));
  daemon.folder().write("go", "");
  for (Process& each : jobs) EXPECT_EQ(each.wait().code, 7);
  EXPECT_TRUE(shows("memory", R"({"reserved":0})"));
}

// The repository has no daemon in it, and the daemon's packages are hidden. The project's top knows only C.
TEST_F(Installed, ServesAProgramThatFetchedTheClientFromGit) {
  const Daemon daemon = start_daemon(kFirstQuota);
  expect_to_work(daemon, R"(
      git init -q allot
      cp -r "$SOURCE/CMakeLists.txt" "$SOURCE/shm" "$SOURCE/client" allot
      git -C allot add .
      git -C allot -c user.name=a -c user.email=a@b -c commit.gpgsign=false commit -qm c
      git -C allot tag pinned
      unset CMAKE_PREFIX_PATH PKG_CONFIG_PATH LDFLAGS CFLAGS CXXFLAGS
      cmake -G Ninja "$SOURCE/tests/system/languages/fetch" -DURL="file://$PWD/allot" -DFIRST="$SOURCE/docs/examples/first" \
          $(printf ' -DCMAKE_DISABLE_FIND_PACKAGE_%s=ON' absl fmt spdlog CLI11 tomlplusplus OpenSSL GTest Python3)
      ninja
      ./in_c
      cpp/first)");
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed":1251, "reserved":0})"));
}

TEST_F(Installed, GivesTheKnownAnswersOfAProductionTrace) {
  const std::string trace = ALLOT_SOURCE_DIR "/../shared/data/AzureLLMInferenceTrace_code.csv";
  if (!std::filesystem::exists(trace)) GTEST_SKIP() << trace << " is absent";
  Daemon daemon(R"(quota = [{name = "tokens", limit = "1T"}, {name = "tokens/*", limit = "1T"},
                            {name = "tokens/*/code", limit = "1T"}, {name = "tokens/small", limit = "1M"}])",
                prefix.path() / "bin");
  const auto replay = [&](const char* quota, const char* processes) {
    return daemon.ask({"replay", trace, "--quota", quota, "--amount", "ContextTokens+GeneratedTokens",
                       "--processes", processes});
  };
  EXPECT_THAT(replay("tokens/large/code", "4"),
              Has(R"({"requests":8819, "granted":8819, "committed":18305870})"));
  EXPECT_THAT(replay("tokens/small/code", "1"),
              Has(R"({"granted":470, "refused":8349, "committed":999996})"));

  const auto expect_totals = [&] {
    const Json ledger_state = daemon.verify().at("quotas");
    for (const auto& [name, total] : {std::pair{"tokens", 19'305'866},
                                      {"tokens/large", 18'305'870},
                                      {"tokens/large/code", 18'305'870},
                                      {"tokens/small/code", 999'996}}) {
      const Json figures{{"committed", total}, {"reserved", 0}};
      EXPECT_THAT(daemon.ask({"query", name}), Has(figures.dump()));
      EXPECT_EQ(ledger_state.at(name), figures);
    }
  };
  expect_totals();
  daemon.restart();
  expect_totals();
  daemon.kill();
  daemon.lose_segment();
  daemon.start();
  expect_totals();
}

}  // namespace
}  // namespace allot::harness
