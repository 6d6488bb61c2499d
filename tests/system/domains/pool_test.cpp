#include "tests/system/domains/fixture.hpp"

#include <future>

#include "shm/ops/journal_writer.hpp"
#include "shm/ops/quota_index.hpp"

namespace allot::harness {
namespace {

class SharedPool : public testing::Test {
 protected:
  std::uint64_t exhaust_in(const char* domain, const char* quota) {
    return exhaust(attach_to(daemon, domain), quota, 10);
  }
  void spend_in(const char* domain, const char* quota, std::uint64_t amount) {
    const Client client = attach_to(daemon, domain);
    ASSERT_EQ(client.consume(client.quota(quota), amount, {.wait = 20s}).status(), Status::ok);
    ASSERT_TRUE(client.sync());
  }
  bool comes_to_show(const char* domain, const char* field, int value) {
    return eventually(
        [&] { return daemon.ask({"--domain", domain, "query", "tokens"}).value(field, -1) == value; });
  }

  Daemon daemon{kTwoDomains};
};

TEST_F(SharedPool, IsGrantedWholeAndNoMoreAmongDomainsAndTheHost) {
  auto acme = std::async(std::launch::async, [&] { return exhaust_in("acme", "tokens/acme"); });
  auto rival = std::async(std::launch::async, [&] { return exhaust_in("rival", "tokens/rival"); });
  std::uint64_t total = exhaust_in("host", "tokens/other") + acme.get() + rival.get();
  ASSERT_LE(total, 1000U);
  EXPECT_TRUE(
      eventually([&] { return total >= 1000 || (total += exhaust_in("host", "tokens/last")) >= 1000; }));
  EXPECT_EQ(total, 1000U);
  EXPECT_TRUE(
      eventually([&] { return daemon.ask({"explain", "tokens/idle", "1"}).at("status") == "exhausted"; }));
}

TEST_F(SharedPool, ASlotThatOneDomainReleasesGoesToAWaiterInAnother) {
  const Client acme = attach_to(daemon, "acme");
  const Client rival = attach_to(daemon, "rival");
  Hold both = acme.reserve(acme.quota("jobs"), 2, {.ttl = 1h, .wait = 60s}).value();
  EXPECT_EQ(rival.reserve(rival.quota("jobs"), 1).status(), Status::exhausted);
  auto waiter = std::async(std::launch::async,
                           [&] { return rival.reserve(rival.quota("jobs"), 2, {.wait = 60s}).status(); });
  ASSERT_TRUE(both.release());
  EXPECT_EQ(waiter.get(), Status::ok);
}

TEST_F(SharedPool, ShowsOtherDomainsSpendingOnlyInWhatIsAvailable) {
  spend_in("acme", "tokens/acme", 650);
  EXPECT_TRUE(comes_to_show("rival", "available", 350));
  EXPECT_THAT(daemon.ask({"--domain", "rival", "query", "tokens"}), Has(R"({"limit":1000, "committed":0})"));
  ASSERT_THAT(daemon.ask({"free", "tokens/acme", "600"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(comes_to_show("rival", "available", 950));
}

TEST_F(SharedPool, IsNotBlamedForWhatADomainsOwnLimitRefuses) {
  spend_in("acme", "tokens/acme", 700);
  EXPECT_THAT(daemon.ask({"consume", "tokens/acme", "1"}),
              Has(R"({"status":"exhausted", "quota":"tokens/acme"})"));
  spend_in("rival", "tokens/rival", 300);
  EXPECT_THAT(daemon.ask({"consume", "tokens/rival", "1"}),
              Has(R"({"status":"exhausted", "quota":"tokens"})"));
}

TEST_F(SharedPool, IsNotBlamedAfterARequestForRoomThatIsReadTooLate) {
  constexpr std::uint32_t kSession = 1000;
  spend_in("acme", "tokens/acme", 700);
  const shm::Descriptor file = segment_of(daemon, "acme");
  const shm::Mapping mapping(file, shm::read_identity(file));
  const shm::Segment& segment = mapping.segment();
  ASSERT_TRUE(shm::lock_session(file, kSession));
  shm::JournalWriter writer(segment, shm::JournalWriter::claim_journal(segment, kSession).value(),
                            {kSession, 1});
  writer.want(shm::WantKind::allowance, shm::find_quota(segment, segment.hasher.name("tokens")).value().quota,
              700);
  ASSERT_TRUE(attach_to(daemon, "acme").sync());
  EXPECT_THAT(daemon.ask({"consume", "tokens/acme", "1"}),
              Has(R"({"status":"exhausted", "quota":"tokens/acme"})"));
}

TEST_F(SharedPool, RemembersAfterAKillWhatWasSpentUnderAHigherLimit) {
  spend_in("acme", "tokens/acme", 650);
  ASSERT_THAT(daemon.ask({"limit", "set", "tokens/acme", "0"}), Has(R"({"status":"ok"})"));
  daemon.kill();
  daemon.start();
  spend_in("rival", "tokens/rival", 350);
  EXPECT_EQ(exhaust_in("rival", "tokens/rival"), 0U);
}

TEST_F(SharedPool, GoesOnCountingADomainThatHasLeftUntilItsFolderGoes) {
  spend_in("acme", "tokens/acme", 650);
  daemon.write_config(kQuotas + kRivalDomain);
  daemon.restart();
  spend_in("rival", "tokens/rival", 350);
  EXPECT_EQ(exhaust_in("rival", "tokens/rival"), 0U);
  daemon.stop();
  std::filesystem::remove_all(Path(daemon.data_dir()) / "domains/acme");
  daemon.start();
  spend_in("rival", "tokens/rival", 250);
}

TEST_F(SharedPool, GoesOnCountingADomainThatHasLostItsPrefix) {
  spend_in("acme", "tokens/acme", 650);
  daemon.write_config(edited(kTwoDomains, "'tokens/acme', ", ""));
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  const std::uint64_t granted = exhaust_in("rival", "tokens/rival");
  ASSERT_LE(granted, 350U);
  daemon.restart();
  if (granted < 350) spend_in("rival", "tokens/rival", 350 - granted);
  EXPECT_EQ(exhaust_in("rival", "tokens/rival"), 0U);
}

TEST_F(SharedPool, AQuotaThatAReloadMakesSharedKeepsItsUsage) {
  daemon.write_config(
      edited(kTwoDomains, "'private/rival', 'jobs'", "'private/rival', 'jobs', 'private/acme'"));
  spend_in("acme", "private/acme", 999'990);
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  EXPECT_EQ(consume(attach_to(daemon, "rival"), "private/acme", 11), Status::exhausted);
  spend_in("rival", "private/acme", 10);
}

TEST_F(SharedPool, AnOverrideChangesItsLimitForAllAndOutlastsARestart) {
  EXPECT_THAT(daemon.ask({"--domain", "acme", "limit", "set", "tokens", "5"}),
              IsInvalid("one limit for all domains"));
  ASSERT_THAT(daemon.ask({"limit", "set", "tokens", "1200"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(comes_to_show("acme", "limit", 1200));
  spend_in("acme", "tokens/acme", 700);
  daemon.restart();
  spend_in("rival", "tokens/rival", 500);
  EXPECT_EQ(exhaust_in("rival", "tokens/rival"), 0U);
  ASSERT_THAT(daemon.ask({"limit", "unset", "tokens"}), Has(R"({"status":"ok"})"));
  EXPECT_TRUE(comes_to_show("rival", "limit", 1000));
}

TEST_F(SharedPool, AThresholdIsRaisedOnceOnWhatAllDomainsHaveSpent) {
  daemon.write_config(edited(kTwoDomains, "limit = 1000}", "limit = 1000, soft = 80}"));
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  const auto raised = [&] {
    std::string lines;
    for (const char* domain : {"host", "acme", "rival"})
      lines += daemon
                   .allot({"--domain", domain, "ledger", "dump", "--data-dir", daemon.data_dir(), "--kind",
                           "threshold"})
                   .out;
    return std::ranges::count(lines, '\n');
  };
  spend_in("acme", "tokens/acme", 450);
  spend_in("rival", "tokens/rival", 400);
  EXPECT_TRUE(eventually([&] { return raised() != 0; }));
  daemon.restart();
  spend_in("acme", "tokens/acme", 50);
  EXPECT_TRUE(comes_to_show("rival", "available", 100));
  daemon.restart();
  EXPECT_EQ(raised(), 1);
}

TEST_F(SharedPool, AnOverrideChangesItsRateForAll) {
  daemon.write_config(edited(kTwoDomains, "limit = 1000}", "rate = '1/h', burst = 10}"));
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"status":"ok"})"));
  spend_in("acme", "tokens/acme", 10);
  ASSERT_THAT(daemon.ask({"limit", "set", "tokens", "100/s", "--burst", "10"}), Has(R"({"rate":"100/s"})"));
  for (int bucket = 0; bucket < 3; ++bucket) spend_in("rival", "tokens/rival", 10);
}

TEST_F(SharedPool, ARateIsListedByWhatHasNotBeenRefilled) {
  daemon.write_config(
      "quota = [{name = 'fast', rate = '20/s'}, {name = 'slow', rate = '1/h', burst = 9},"
      "         {name = 'fast/*', limit = 100}, {name = 'slow/*', limit = 100}]\n"
      "[[domain]]\nname = 'acme'\nquotas = ['fast/acme', 'slow/acme']\n");
  daemon.restart();
  spend_in("acme", "fast/acme", 7);
  spend_in("acme", "slow/acme", 7);
  EXPECT_TRUE(eventually([&] {
    const Json listed = daemon.ask({"domains"});
    return listed.value("/pools/fast/used"_json_pointer, 0) == 0 &&
           listed.value("/pools/slow/used"_json_pointer, 0) == 7;
  }));
}

TEST_F(SharedPool, AnAllowanceThatWasHandedBackIsNotLostWithTheSegment) {
  const Client attached = attach_to(daemon, "acme");
  spend_in("acme", "tokens/acme", 10);
  ASSERT_TRUE(eventually([&] {
    return daemon.allot({"--json", "domains"}).json_lines()[0]["pools"]["tokens"]["allowance"] > 10;
  }));
  daemon.stop();
  daemon.lose_segment();
  daemon.start();
  EXPECT_TRUE(comes_to_show("acme", "committed", 10));
}

TEST_F(SharedPool, ANewWindowGivesADomainItsWholeLimitAgain) {
  daemon.write_config(edited(edited(kTwoDomains, "limit = 1000}", "limit = 1000, window = '300ms'}"),
                             "limit = 700", "limit = 700, window = '300ms'"));
  daemon.restart();
  for (int window = 0; window < 3; ++window) spend_in("acme", "tokens/acme", 700);
}

}  // namespace
}  // namespace allot::harness
