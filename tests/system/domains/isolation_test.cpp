#include "tests/system/domains/fixture.hpp"

#include <fcntl.h>

namespace allot::harness {
namespace {

using Isolation = Users;

TEST_F(Isolation, ADomainCannotSeeSpendFreeOrEndAnothersQuotas) {
  const Client rival = attach_to(daemon, "rival");
  ASSERT_EQ(consume(rival, "private/rival", 7), Status::ok);
  const std::string id =
      rival.reserve(rival.quota("private/rival"), 5, {.ttl = 1h, .key = "k"}).value().detach();
  for (const uid_t user : {kAcme, kStaff}) {
    as(user, [&] {
      const Client client = attach_to(daemon);
      const Quota theirs = client.quota("private/rival");
      EXPECT_EQ(client.query(theirs).status(), Status::unknown_quota);
      EXPECT_EQ(client.reserve(theirs, 1).status(), Status::unknown_quota);
      EXPECT_EQ(client.free(theirs, 1).status(), Status::unknown_quota);
      EXPECT_EQ(client.find(id).status(), Status::unknown_reservation);
      EXPECT_EQ(client.find(theirs, "k").status(), Status::unknown_reservation);
      for (const char* op : {"list", "holds", "status"})
        EXPECT_THAT(call({{"op", op}}).dump(), Not(HasSubstr("rival"))) << op;
      EXPECT_THAT(call({{"op", "explain"}, {"quota", "private/rival"}, {"amount", 1}}),
                  Has(R"({"status":"unknown_quota"})"));
      EXPECT_THAT(call({{"op", "locate"}, {"quotas", {"private/rival"}}}), Has(R"({"domain":""})"));
      for (const char* domain : {"rival", "nobody"})
        EXPECT_THAT([&] { attach_to(daemon, domain); },
                    testing::Throws<Error>(testing::Property(&Error::status, Status::forbidden)));
    });
  }
  EXPECT_EQ(counted(rival, "private/rival"), (Figures{7, 5}));
  as(kRival, [&] { EXPECT_TRUE(attach_to(daemon).find(id).value().commit()); });
}

TEST_F(Isolation, ADomainCannotAdministerOrLeaveItsPrefixes) {
  as(kAcme, [&] {
    const Client client = attach_to(daemon);
    EXPECT_EQ(consume(client, "tokens/acme", 5), Status::ok);
    EXPECT_EQ(consume(client, "tokens/other", 5), Status::unknown_quota);
    EXPECT_EQ(client.free(client.quota("tokens"), 5).status(), Status::forbidden);
    for (const char* op : {"reload", "domains", "limit_set", "limit_unset", "reconcile"})
      EXPECT_THAT(call({{"op", op}, {"quota", "tokens/acme"}, {"limit", 9}}),
                  Has(R"({"status":"forbidden"})"))
          << op;
    EXPECT_THAT(call({{"op", "list"}, {"domain", "host"}}), Has(R"({"status":"forbidden"})"));
    EXPECT_THAT(call({{"op", "locate"}, {"quotas", {"tokens"}}, {"spend", true}}),
                Has(R"({"status":"forbidden"})"));
  });
}

TEST_F(Isolation, FilesArePrivate) {
  std::filesystem::permissions(daemon.data_dir(), std::filesystem::perms::others_exec,
                               std::filesystem::perm_options::add);
  std::vector<Path> paths{Path(daemon.data_dir()) / "domains", daemon.socket() + ".domains"};
  for (const Path& segment : std::filesystem::directory_iterator(daemon.segment_dir()))
    paths.push_back(segment);
  ASSERT_EQ(paths.size(), 5U);
  as(kAcme, [&] {
    for (const Path& path : paths) EXPECT_TRUE(open(path.c_str(), O_RDONLY) == -1 && errno == EACCES) << path;
  });
}

TEST_F(Isolation, EvenAPrincipalForAllTenantsHasOnlyItsDomainsInvoices) {
  reload(
      kTwoDomains +
      "[[principal]]\nname = 'all'\nusers = [54331, 54332]\nscopes = ['read', 'ingest']\ntenants = ['*']\n" +
      kPriced + "quota = 'tokens/{tenant}'\n");
  EXPECT_THAT(daemon.ask({"--domain", "rival", "ingest", "-"}, event("1", "3", "rival")),
              Has(R"({"accepted":1})"));
  EXPECT_THAT(ingest(daemon, event("2", "3", "rival")), Has(R"({"accepted":0, "forbidden":1})"));
  const Json show{{"op", "invoice_show"}, {"tenant", "rival"}, {"period", "2024-09"}};
  EXPECT_THAT(call(show), Has(R"({"total":"21.00"})"));
  as(kRival, [&] { EXPECT_THAT(call(show), Has(R"({"total":"21.00"})")); });
  as(kAcme, [&] { EXPECT_THAT(call(show), Has(R"({"status":"forbidden"})")); });
}

TEST_F(Isolation, AUserWhoIsTakenOutLosesTheSegmentThatItHasMapped) {
  const Common<std::atomic<int>> stage;
  Child member(acting_as(kAcme, [&] {
    const Client client = Client::connect({.socket = daemon.socket(), .patience = 100ms});
    *stage = 1;
    ASSERT_TRUE(eventually([&] { return *stage == 2; }));
    EXPECT_EQ(consume(client, "private/acme", 1), Status::unavailable);
  }));
  ASSERT_TRUE(eventually([&] { return *stage == 1; }));
  reload(edited(kTwoDomains, "[54331]", "[54339]"));
  ASSERT_TRUE(eventually([&] { return rebuilds("acme") == 1; }));
  *stage = 2;
  EXPECT_EQ(member.wait(), 0);
  EXPECT_EQ(rebuilds("rival"), 0U);
}

}  // namespace
}  // namespace allot::harness
