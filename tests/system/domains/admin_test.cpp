#include "tests/system/domains/fixture.hpp"

namespace allot::harness {
namespace {

class DomainAdmin : public testing::Test {
 protected:
  Daemon daemon{kTwoDomains};
};

TEST_F(DomainAdmin, CommandsFindTheDomainOfTheirQuota) {
  const std::string id = daemon.ask({"reserve", "private/acme", "9", "--ttl", "1h"}).at("id");
  EXPECT_THAT(id, testing::StartsWith("acme:"));
  EXPECT_EQ(daemon.allot({"--json", "holds", "private"}).json().at("id"), id);
  EXPECT_THAT(daemon.ask({"commit", id, "4"}), Has(R"({"state":"committed"})"));
  EXPECT_THAT(daemon.ask({"query", "private/acme"}), Has(R"({"committed":4})"));
  EXPECT_THAT(daemon.allot({"--json", "list", "private/acme"}).json(),
              Has(R"({"domain":"acme", "committed":4})"));
  EXPECT_THAT(daemon.ask({"explain", "private/acme", "1"}), Has(R"({"status":"ok"})"));
  EXPECT_THAT(daemon.ask({"--domain", "host", "query", "private/acme"}),
              Has(R"({"status":"unknown_quota"})"));
  EXPECT_THAT(daemon.allot({"--domain", "rival", "query", "private/acme"}).err, HasSubstr("--domain acme"));
  EXPECT_THAT(daemon.ask({"reserve", "private/acme", "1", "private/rival", "1"}),
              IsInvalid("within one domain"));
  EXPECT_THAT(daemon.ask({"--domain", "nobody", "status"}), IsInvalid("there is no domain"));
  EXPECT_THAT(daemon.ask({"reconcile", daemon.folder().write("scan.csv", "quota,actual\nprivate/acme,4\n")}),
              IsInvalid("--domain acme"));
  EXPECT_THAT(daemon.allot({"domains"}).out, HasSubstr("54331"));
}

TEST_F(DomainAdmin, AStaleQueryReadsTheDomainsOwnSegment) {
  ASSERT_EQ(daemon.allot({"consume", "private/acme", "3"}).code, 0);
  daemon.kill();
  EXPECT_THAT(daemon.ask({"--domain", "acme", "query", "private/acme"}),
              Has(R"({"committed":3, "stale":true})"));
}

TEST_F(DomainAdmin, ABackupHasEveryDomainsLedger) {
  ASSERT_EQ(daemon.allot({"consume", "private/rival", "3"}).code, 0);
  const std::string copy = daemon.folder().path() / "copy";
  ASSERT_EQ(daemon.allot({"ledger", "backup", "--data-dir", daemon.data_dir(), copy}).code, 0);
  EXPECT_THAT(daemon.ask({"ledger", "verify", "--data-dir", copy}),
              Has(R"({"domains":{"rival":{"quotas":{"private/rival":{"committed":3}}}}})"));
  EXPECT_THAT(daemon.allot({"ledger", "dump", "--data-dir", copy, "--domain", "rival"}).out,
              HasSubstr("private/rival=3"));
  EXPECT_THAT(daemon.ask({"ledger", "dump", "--data-dir", copy, "--domain", ".."}),
              IsInvalid("there is no domain"));
}

TEST_F(DomainAdmin, AReloadThatOneDomainRefusesChangesNone) {
  const std::string raised = edited(kTwoDomains, "limit = 700", "limit = 800");
  daemon.write_config(raised + "segment.directory = '/dev/shm/elsewhere'\n");
  EXPECT_THAT(daemon.ask({"reload"}), IsInvalid("the domain rival"));
  daemon.write_config(edited(raised, "name = 'rival'", "name = 'globex'"));
  EXPECT_THAT(daemon.ask({"reload"}), IsInvalid("only at a restart"));
  for (const char* quota : {"tokens/acme", "tokens/other"})
    EXPECT_THAT(daemon.ask({"query", quota}), Has(R"({"limit":700})"));
}

TEST_F(DomainAdmin, SeveralDomainsFitDockersSharedMemory) {
  std::vector<std::int64_t> allocated;
  for (const Path& segment : std::filesystem::directory_iterator(daemon.segment_dir())) {
    struct stat file = {};
    ASSERT_EQ(stat(segment.c_str(), &file), 0);
    allocated.push_back(file.st_blocks * S_BLKSIZE);
  }
  EXPECT_THAT(allocated, testing::AllOf(testing::SizeIs(3), testing::Each(testing::Le(8 << 20))));
}

TEST(DomainConfig, MistakesAreNamed) {
  const TempDir folder;
  const auto with_principal = [](const std::string& more) {
    return kTwoDomains + "[[principal]]\nname = 'p'\ntoken_sha256 = '" + std::string(64, 'a') + "'\n" + more;
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {edited(kTwoDomains, "name = 'acme'", "name = '../x'"), "cannot name a domain"},
      {edited(kTwoDomains, "name = 'acme'", "name = 'host'"), "use another name"},
      {edited(kTwoDomains, "name = 'acme'", "name = 'rival'"), "already a [[domain]]"},
      {edited(kTwoDomains, "groups = [54332]", "users = [54331]"), "already in the domain acme"},
      {edited(kTwoDomains, "'private/acme'", "'private/*'"), "has no *"},
      {edited(kTwoDomains, "'private/acme'", "'privat/acme'"), "no [[quota]] is at or under"},
      {edited(kTwoDomains, "'private/acme'", "'tokens'"), "another prefix here covers"},
      {kTwoDomains + "segment.max_quotas = 1\n", "max_quotas in its segment"},
      {with_principal("scopes = ['reserve']\n"), "needs quotas"},
      {with_principal("scopes = ['monitor']\ndomain = 'acme'\n"), "whole host"},
      {with_principal("scopes = ['query']\nquotas = ['*']\ndomain = 'x'\n"), "no [[domain]] named"},
      {with_principal("scopes = ['query']\nquotas = ['tokens/rival']\ndomain = 'acme'\n"), "has no quota"},
      {with_principal("scopes = ['read']\ntenants = ['x']\ndomain = 'acme'\n"), "not among the tenants"}};
  for (const auto& [config, cause] : cases) {
    const Finished check =
        run({built_programs() / "allotd", "--check", "--config", folder.write("allot.toml", config)});
    EXPECT_EQ(check.code, 2) << cause;
    EXPECT_THAT(check.err, testing::AllOf(HasSubstr("allot.toml:"), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace allot::harness
