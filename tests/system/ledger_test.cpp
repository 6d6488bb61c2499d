#include "tests/support/matchers.hpp"

#include <thread>

namespace allot::harness {
namespace {

class LedgerCommands : public testing::Test {
 protected:
  LedgerCommands() {
    daemon.ask({"consume", "t/a", "7"});
    daemon.ask({"consume", "t/ab", "9"});
    id = daemon.ask({"reserve", "t/a", "5"}).at("id");
    daemon.ask({"release", id});
  }

  Words kinds_dumped(Words filter) {
    filter.insert(filter.begin(), {"ledger", "dump", "--json", "--data-dir", daemon.data_dir()});
    Words kinds;
    for (const Json& event : daemon.allot(filter).json_lines()) kinds.push_back(event.at("kind"));
    return kinds;
  }

  Daemon daemon{"quota = [{name = 't', limit = 100}, {name = 't/*', limit = 100}]"};
  std::string id;
};

TEST_F(LedgerCommands, DumpFiltersWithNoDaemon) {
  daemon.stop();
  EXPECT_EQ(kinds_dumped({"--id", id}), (Words{"reserve", "release"}));
  EXPECT_EQ(kinds_dumped({"--quota", "t/a"}), (Words{"commit", "reserve", "release"}));
  EXPECT_EQ(kinds_dumped({"--quota", "t", "--kind", "commit,release", "--since", "1h"}),
            (Words{"commit", "commit", "release"}));
  EXPECT_EQ(kinds_dumped({"--until", "2020-01-01"}), Words{});
  EXPECT_THAT(daemon.ask({"ledger", "dump", "--data-dir", daemon.data_dir(), "--kind", "comit"}),
              IsInvalid("comit"));
  EXPECT_THAT(daemon.ask({"ledger", "verify", "--data-dir", daemon.folder().path()}), IsInvalid("no ledger"));
}

TEST_F(LedgerCommands, DumpFindsAChangeOfKindByEitherName) {
  daemon.write_config(
      "quota = [{name = 't', limit = 100, kind = 'concurrency'}, {name = 't/*', limit = 100}]");
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"exit":0})"));
  daemon.stop();
  EXPECT_EQ(kinds_dumped({"--kind", "reload"}), Words{"reload"});
  EXPECT_EQ(kinds_dumped({"--kind", "kind_change"}), Words{"reload"});
}

TEST_F(LedgerCommands, DumpOfAnIdOrATimeReadsOnlyTheFilesThatItNeeds) {
  daemon.write_config("quota = [{name = 't', limit = 100}]\n[ledger]\nfile_size = '4KiB'\ncompress = false");
  daemon.restart();
  const auto fill_files = [&] {
    for (int count = 0; count < 12; ++count)
      daemon.ask({"limit", "set", "t", "99", "--reason", std::string(900, 'x')});
  };
  fill_files();
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  daemon.ask({"consume", "t", "1"});
  const std::string held = daemon.ask({"reserve", "t", "5", "--ttl", "1h"}).at("id");
  fill_files();
  daemon.ask({"extend", held, "--ttl", "2h"});
  fill_files();
  daemon.ask({"commit", held, "3"});
  daemon.stop();
  const auto dumped = [&](Words filter) {
    filter.insert(filter.begin(), {"ledger", "dump", "--json", "--data-dir", daemon.data_dir()});
    return daemon.allot(filter).json_lines();
  };
  Json its_own = Json::array();
  for (const Json& event : dumped({})) {
    if (event.at("id") == held) its_own.push_back(event);
  }
  ASSERT_EQ(its_own.size(), 3);

  const Path first = Path(daemon.data_dir()) / "ledger/0000000001.log";
  std::string bytes = read_file(first);
  write_file(first, bytes.replace(bytes.size() / 2, 8, "damaged!"));
  ASSERT_EQ(daemon.verify().at("status"), "corrupt");
  EXPECT_EQ(dumped({"--id", held}), its_own);
  EXPECT_EQ(dumped({"--since", its_own[1].at("time"), "--kind", "extend,commit"}),
            (Json{its_own[1], its_own[2]}));
}

TEST_F(LedgerCommands, OldFilesAreCompressedAndStillAnswerForTheirIds) {
  daemon.write_config("quota = [{name = 't', limit = 100}]\n[ledger]\nfile_size = '4KiB'");
  daemon.restart();
  const std::string id = daemon.ask({"reserve", "t", "5"}).at("id");
  daemon.ask({"commit", id, "3"});
  for (int count = 0; count < 12; ++count)
    daemon.ask({"limit", "set", "t", "99", "--reason", std::string(900, 'x')});
  const Path first = Path(daemon.data_dir()) / "ledger/0000000001.log";
  ASSERT_TRUE(eventually([&] { return read_file(first).substr(8, 8) == "ALLOTZST"; })) << daemon.log();
  EXPECT_LT(std::filesystem::file_size(first), 4096);
  daemon.stop();
  daemon.lose_segment();
  daemon.start();
  EXPECT_THAT(daemon.ask({"commit", id, "3"}), Has(R"({"status":"ok", "state":"committed"})"));
  EXPECT_THAT(daemon.verify(), Has(R"({"status":"ok"})"));
}

TEST_F(LedgerCommands, DumpTakesAnIdThatNamesItsDomain) {
  daemon.stop();
  daemon.write_config("quota = [{name = 'd', limit = 1}]\ndomain = [{name = 'acme', quotas = ['d']}]");
  daemon.start();
  const std::string labelled = daemon.ask({"reserve", "d", "1", "--ttl", "1h"}).at("id");
  ASSERT_THAT(labelled, testing::StartsWith("acme:"));
  EXPECT_EQ(kinds_dumped({"--id", labelled}), Words{"reserve"});
}

TEST_F(LedgerCommands, ABackupOfARunningDaemonRestores) {
  const std::string copy = daemon.folder().path() / "copy";
  EXPECT_THAT(daemon.ask({"ledger", "backup", "--data-dir", daemon.data_dir(), "--to", copy}),
              Has(R"({"exit":0})"));
  daemon.ask({"consume", "t/a", "1"});
  daemon.stop();
  std::filesystem::remove_all(daemon.data_dir());
  std::filesystem::rename(copy, daemon.data_dir());
  daemon.start();
  EXPECT_THAT(daemon.ask({"query", "t"}), Has(R"({"committed":16})"));
}

TEST_F(LedgerCommands, DamageIsNamedAndSalvageLetsTheDaemonStart) {
  const Words salvage{"ledger", "salvage", "--data-dir", daemon.data_dir()};
  EXPECT_THAT(daemon.ask(salvage), Has(R"({"status":"busy"})"));
  daemon.ask({"limit", "set", "t", "50", "--reason", "damage here"});
  daemon.ask({"consume", "t/a", "1"});
  daemon.stop();
  std::string damaged;
  for (const auto& file : std::filesystem::directory_iterator(Path(daemon.data_dir()) / "ledger")) {
    std::string bytes = read_file(file);
    const std::size_t at = bytes.find("damage here");
    if (at == std::string::npos) continue;
    bytes[at] = 'D';
    write_file(damaged = file.path(), bytes);
  }
  const Json verdict = daemon.verify();
  EXPECT_THAT(verdict, Has(R"({"status":"corrupt", "exit":1})"));
  EXPECT_EQ(verdict.at("file"), damaged);
  EXPECT_GT(verdict.at("offset"), 0);
  EXPECT_NE(daemon.launch().wait().code, 0);

  EXPECT_TRUE(
      std::filesystem::exists(daemon.ask(salvage).at("set_aside").at(0).at("kept_as").get<std::string>()));
  daemon.start();
  EXPECT_THAT(daemon.ask({"query", "t"}), Has(R"({"committed":16, "limit":100})"));
}

}  // namespace
}  // namespace allot::harness
