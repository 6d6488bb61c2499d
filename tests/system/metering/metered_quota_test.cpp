#include "tests/system/metering/fixture.hpp"

#include <sys/resource.h>
#include <allot/allot.hpp>

#include <csignal>

namespace allot::harness {
namespace {

std::string metered(const std::string& billing = "") {
  return "[[quota]]\nname = 'tokens'\nlimit = 100_000\n[[quota]]\nname = 'tokens/*'\nlimit = 100\noverrun = "
         "'charge'\n"
         "[[quota]]\nname = 'tokens/*/*'\nlimit = 100\n[[quota]]\nname = 'jobs'\nlimit = 100\n" +
         std::string(kPriced).insert(kPriced.find("idle_after"), billing + "\n") +
         "quota = 'tokens/{tenant}'\n";
}

// Over every month, so that a test may run across midnight.
int billed(const Daemon& daemon, const std::string& tenant = "acme") {
  int quantity = 0;
  for (const Json& each : daemon.allot({"--json", "invoice", "list", tenant}).json_lines()) {
    const Json shown = daemon.ask({"invoice", "show", tenant, each["period"]});
    for (const Json& line : shown["lines"]) quantity += std::stoi(line.value("quantity", ""));
  }
  return quantity;
}

TEST(MeteredQuota, CommitsAreBilledOnceAndNothingElseIs) {
  Daemon daemon(metered());
  {
    const Client client = Client::connect(daemon.socket());
    const Quota search = client.quota("tokens/acme/search"), jobs = client.quota("jobs");
    ASSERT_TRUE(client.reserve({{search, 50}, {jobs, 9}}).value().commit({7, 9}));
    ASSERT_TRUE(client.reserve(search, 50).value().release());
    ASSERT_TRUE(client.consume(client.quota("tokens"), 11));
    ASSERT_TRUE(client.consume(client.quota("tokens/acme"), 3));
    EXPECT_EQ(billed(daemon), 10);
    ASSERT_TRUE(client.consume(search, 20));
  }
  daemon.kill();
  daemon.start();
  const std::string late = daemon.ask({"reserve", "tokens/acme", "1", "--ttl", "1ms"})["id"];
  ASSERT_TRUE(eventually([&] { return daemon.ask({"show", late})["state"] == "expired"; }));
  daemon.allot({"commit", late, "1"});
  EXPECT_EQ(billed(daemon), 31);
  daemon.allot({"billing", "rebuild"});
  daemon.restart();
  EXPECT_EQ(billed(daemon), 31);
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed": 31})"));
  const Json facts = daemon
                         .allot({"--json", "invoice", "explain", "acme",
                                 daemon.allot({"--json", "invoice", "list"}).json_lines()[0]["period"]})
                         .json_lines();
  EXPECT_THAT(facts, Has(R"([{"source": "allot:ledger", "actor": "allotd"}])"));
  EXPECT_LT(facts[0]["details"]["ledger_from"], facts[0]["details"]["ledger_to"]);
}

TEST(MeteredQuota, AStopBillsTheCommitsSoFar) {
  Daemon daemon(metered("roll_up_every = '24h'"));
  ASSERT_EQ(billed(daemon), 0);
  ASSERT_THAT(daemon.ask({"consume", "tokens/acme", "7"}), Has(R"({"exit": 0})"));
  daemon.write_config(kPriced);  // whose meter has no quota
  daemon.restart();
  EXPECT_EQ(billed(daemon), 7);
}

TEST(MeteredQuota, CommitsFromBeforeAMeterHadTheirQuotaAreNeverBilled) {
  const std::string config = metered("roll_up_every = '24h'");
  for (const bool by_reload : {false, true}) {
    Daemon daemon(std::string(config).replace(config.rfind("tokens/{tenant}"), 6, "jobs"));
    ASSERT_EQ(billed(daemon), 0);
    ASSERT_THAT(daemon.ask({"consume", "tokens/acme", "7"}), Has(R"({"exit": 0})"));
    daemon.write_config(config);
    if (by_reload) {
      ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"exit": 0})"));
      daemon.kill();
      daemon.start();
    } else {
      daemon.restart();
    }
    ASSERT_THAT(daemon.ask({"consume", "tokens/acme", "2"}), Has(R"({"exit": 0})"));
    EXPECT_EQ(billed(daemon), 2) << by_reload;
  }
}

TEST(MeteredQuota, IngestedEventsCountOnceAndAreNeverRefused) {
  Daemon daemon(metered());
  const std::string events = event("a", "99.5") + event("b", "50.5");
  EXPECT_THAT(ingest(daemon, events), Has(R"({"accepted": 2})"));
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed": 150, "available": 0})"));
  EXPECT_TRUE(daemon.ask({"query", "tokens/acme"})["metered_as_of"].is_string());
  EXPECT_THAT(daemon.ask({"reserve", "tokens/acme/search", "1"}), Has(R"({"status": "exhausted"})"));
  daemon.kill();
  daemon.lose_segment();
  std::filesystem::remove_all(Path(daemon.data_dir()) / "billing");
  daemon.start();
  ingest(daemon, events + event("r", "-60", "acme", R"(,"corrects":"a")"));
  EXPECT_THAT(daemon.ask({"query", "tokens"}), Has(R"({"committed": 90})"));
  EXPECT_EQ(billed(daemon), 90);
}

TEST(MeteredQuota, AQuantityPastTheCountersRangeFillsItAndIsBilledExactly) {
  Daemon daemon(metered());
  ingest(daemon, event("a", "1e25") + event("b", "1e25", "other"));
  daemon.restart();
  EXPECT_THAT(daemon.ask({"query", "tokens"}), Has(R"({"committed": 281474976710655, "available": 0})"));
  EXPECT_THAT(daemon.ask({"reserve", "tokens/acme", "1"}), Has(R"({"status": "exhausted"})"));
  EXPECT_THAT(invoice(daemon), Has(R"({"total": "60000000000000000000000007.50"})"));
}

TEST(MeteredQuota, RetentionKeepsCommitsUntilTheyAreBilled) {
  Daemon daemon("[ledger]\nfile_size = 4096\nkeep_size = 1\n" + metered("roll_up_every = '24h'"));
  const Path ledger = Path(daemon.data_dir()) / "ledger";
  const auto files = [&] {
    return std::ranges::count_if(std::filesystem::directory_iterator(ledger),
                                 [](const auto& each) { return each.is_regular_file(); });
  };
  const auto at_first = files();
  const Client client = Client::connect(daemon.socket());
  ASSERT_TRUE(client.consume(client.quota("tokens/acme"), 7));
  while (files() < at_first + 4)
    ASSERT_TRUE(client.reserve(client.quota("jobs"), 1).value().release() && client.sync());
  daemon.kill();
  daemon.start();
  EXPECT_EQ(billed(daemon), 7);
  EXPECT_TRUE(eventually([&] { return files() < at_first + 2; }));
  EXPECT_EQ(billed(daemon), 7);
}

TEST(MeteredQuota, ReserveFailsClosedWhileEventsCannotBeCounted) {
  Daemon daemon(metered("max_quota_lag = '200ms'"));
  // The facts grow past a limit on file size that the quota ledger stays under.
  const std::string padding = R"(,"note":")" + std::string(60'000, 'x') + '"';
  ingest(daemon, event("a", "1", "acme", padding.c_str()) + event("b", "1", "acme", padding.c_str()));
  rlimit limit{100'000, RLIM_INFINITY};
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_THAT(ingest(daemon, event("c", "1")), Has(R"({"status": "unavailable", "exit": 3})"));
  EXPECT_TRUE(eventually(
      [&] { return daemon.ask({"consume", "tokens/acme/search", "0"})["status"] == "unavailable"; }));
  EXPECT_THAT(daemon.ask({"consume", "tokens/newcomer", "1"}), Has(R"({"status": "unavailable"})"));
  EXPECT_THAT(daemon.ask({"consume", "jobs", "1"}), Has(R"({"status": "ok"})"));
  EXPECT_LT(daemon.ask({"query", "tokens/acme"})["metered_as_of"],
            daemon.ask({"query", "tokens/acme"})["as_of"]);

  limit.rlim_cur = RLIM_INFINITY;
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_THAT(ingest(daemon, event("c", "1")), Has(R"({"accepted": 1})"));
  EXPECT_TRUE(eventually([&] { return daemon.ask({"consume", "tokens/acme", "1"})["status"] == "ok"; }));
  EXPECT_THAT(daemon.ask({"query", "tokens/acme"}), Has(R"({"committed": 4})"));
}

}  // namespace
}  // namespace allot::harness
