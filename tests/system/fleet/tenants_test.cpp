// Tenants, overrides, credit and webhooks across hosts.
#include <absl/strings/match.h>
#include <httplib.h>

#include <future>

#include "ledger/crypto/digest.hpp"
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

constexpr std::uint64_t kDollar = 1'000'000;

class FleetTenants : public FleetTest {
 protected:
  // The host a makes the invoices.
  Daemon& host(const std::string& name, const Words& endpoints = shared_members().endpoints(),
               const std::string& more = "") {
    const std::string rest =
        fmt::format(R"(
[[fleet.billing]]
host = 'a'
url = '{}'
token_file = '{}'
[billing]
budget = 'spend/{{tenant}}'
roll_up_every = '1s'
[[meter]]
name = 'out'
dimensions = ['model']
[[price]]
meter = 'out'
version = 'v'
unit_price = '0.01'
[[plan]]
name = 'pro'
quotas = [{{name = 'seats/{{tenant}}', limit = 9}}, {{name = 'spend/{{tenant}}', limit = '80.00'}}]
[[plan]]
name = 'prepaid'
prepaid = true
[[principal]]
name = 'fleet'
token_sha256 = '{}'
scopes = ['ingest']
tenants = ['*']
sources = ['*', 'allot:fleet']
[http]
address = '{}'
port = {}
)",
                    relay_to_a_.endpoints()[0], token_file_, crypto::sha256_hex("secret"), own_address(),
                    name == "a" ? port_ : 0);
    const std::string quotas = shared_quota("spend/*", "kind = 'budget'\nlimit = '50.00'\nwindow = 'month'") +
                               "[[quota]]\nname = 'seats/*'\nlimit = 2\n";
    return join(name, quotas, endpoints, rest + more);
  }

  static testing::AssertionResult has_seats(const Daemon& daemon, int limit) {
    return comes_to([&] { return daemon.ask({"query", "seats/acme"}); },
                    fmt::format(R"({{"limit": {}}})", limit));
  }

  // Buys a dollar's worth at a time until the budget is exhausted, and returns how many it got.
  static std::uint64_t dollars_spent(const Daemon& daemon) {
    std::uint64_t dollars = 0;
    const auto is_exhausted = [&] {
      const Json answer = daemon.ask({"consume", "spend/acme", "out=100", "--dimension", "model=x"});
      dollars += answer.at("status") == "ok" ? 1 : 0;
      return answer.at("status") == "exhausted";
    };
    EXPECT_TRUE(eventually(is_exhausted, 30s));
    return dollars;
  }

  const TempDir secrets_;
  const std::string token_file_ = secrets_.write("token", "secret\n");
  const int port_ = free_port();
  Relay relay_to_a_{std::vector{port_}};
  Relay relay_to_etcd_{shared_members()};
};

TEST_F(FleetTenants, AChangeOnAnyHostReachesTheOthersAndOneThatIsCutOffKeepsWhatItKnew) {
  const Daemon& a = host("a");
  Daemon& b = host("b", relay_to_etcd_.endpoints());
  ASSERT_THAT(b.ask({"tenant", "set", "acme", "--plan", "pro"}), Has(R"({"plan": "pro"})"));
  EXPECT_TRUE(has_seats(a, 9));
  ASSERT_THAT(a.ask({"limit", "set", "seats/acme", "20"}), Has(R"({"status": "ok"})"));
  EXPECT_TRUE(has_seats(b, 20));

  relay_to_etcd_.cut();
  ASSERT_TRUE(shows(b, R"({"connected": false})"));
  EXPECT_THAT(b.ask({"tenant", "suspend", "acme"}), Has(R"({"status": "unavailable"})"));
  ASSERT_THAT(a.ask({"limit", "unset", "seats/acme"}), Has(R"({"status": "ok"})"));
  ASSERT_THAT(a.ask({"tenant", "suspend", "acme"}), Has(R"({"state": "suspended"})"));
  b.restart();
  EXPECT_THAT(b.ask({"consume", "seats/acme", "20"}), Has(R"({"status": "ok"})"));

  relay_to_etcd_.mend();
  EXPECT_TRUE(has_seats(b, 9));
  EXPECT_TRUE(
      comes_to([&] { return b.ask({"consume", "seats/acme", "1"}); }, R"({"cause": "tenant_inactive"})"));
  EXPECT_THAT(host("c").ask({"tenant", "resume", "acme"}), Has(R"({"plan": "pro", "state": "active"})"));
}

TEST_F(FleetTenants, APlanAndThenAnOverrideSetTheLimitOfASharedBudget) {
  be_patient();
  const Daemon& a = host("a");
  const Daemon& b = host("b");
  ASSERT_TRUE(spends(a, "spend/acme", 50 * kDollar, kDollar));
  a.ask({"tenant", "set", "acme", "--plan", "pro"});
  EXPECT_TRUE(spends(b, "spend/acme", 30 * kDollar, kDollar));
  EXPECT_EQ(dollars_spent(a) + dollars_spent(b), 0);
  b.ask({"limit", "set", "spend/acme", "83.00"});
  EXPECT_TRUE(spends(a, "spend/acme", 3 * kDollar, kDollar));
  EXPECT_EQ(dollars_spent(a) + dollars_spent(b), 0);
}

TEST_F(FleetTenants, CreditIsAddedOnceForEachKeyAndSpentOnceAcrossHostsAndKills) {
  be_patient();
  const Daemon& a = host("a");
  Daemon& b = host("b");
  a.ask({"tenant", "set", "acme", "--plan", "prepaid"});
  const auto top_up = [](const Daemon& daemon) {
    for (const char* key : {"1", "2", "3", "4"}) daemon.ask({"credit", "add", "acme", "5", "--key", key});
  };
  auto at_once = std::async(std::launch::async, top_up, std::cref(a));
  top_up(b);
  at_once.get();
  ASSERT_THAT(a.ask({"tenant", "show", "acme"}), Has(R"({"credit": "20.00"})"));

  std::uint64_t dollars = 0;
  ASSERT_TRUE(eventually([&] {
    auto elsewhere = std::async(std::launch::async, dollars_spent, std::cref(a));
    dollars += dollars_spent(b) + elsewhere.get();
    return dollars >= 20;
  }));
  b.kill();
  b.start();
  EXPECT_EQ(dollars + dollars_spent(b) + dollars_spent(a), 20);
  for (const Daemon* daemon : {&a, &std::as_const(b)})
    EXPECT_TRUE(comes_to([&] { return daemon->ask({"tenant", "show", "acme"}); }, R"({"credit": "0.00"})"));
  const std::string period = a.ask({"query", "spend/acme"}).at("as_of").get<std::string>().substr(0, 7);
  EXPECT_TRUE(
      comes_to([&] { return a.ask({"invoice", "show", "acme", period}); },
               R"({"total": "0.00", "lines": [{"quantity": "2000"}, {"kind": "credit"}, {"kind": "credit"},
                           {"kind": "credit"}, {"kind": "credit"}]})"));
}

TEST_F(FleetTenants, AnAllowanceFromBeforeAChangeOfPlanIsNotSpentPastTheCredit) {
  be_patient();
  const Daemon& a = host("a");
  a.ask({"tenant", "set", "acme", "--plan", "pro"});
  const Client client = Client::connect(a.socket());
  const Quota budget = client.quota("spend/acme");
  ASSERT_TRUE(
      eventually([&] { return client.consume_usage(budget, {{"out", 500}}).status() == Status::ok; }));
  a.ask({"tenant", "set", "acme", "--plan", "prepaid"});
  EXPECT_EQ(dollars_spent(a), 0);
  a.ask({"credit", "add", "acme", "7", "--key", "k"});
  EXPECT_EQ(dollars_spent(a), 2);
}

TEST_F(FleetTenants, OneHostTellsAWebhookOfWhatTheyAllSee) {
  be_patient();
  std::mutex mutex;
  std::multiset<std::string> types;
  httplib::Server receiver;
  receiver.Post("/", [&](const httplib::Request& request, httplib::Response&) {
    const std::scoped_lock lock(mutex);
    types.insert(Json::parse(request.body).value("type", ""));
  });
  const std::string webhook =
      fmt::format("[[webhook]]\nurl = 'http://127.0.0.1:{}/'\nsecret_file = '{}'\n",
                  receiver.bind_to_any_port("127.0.0.1"),
                  secrets_.write("webhook", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw\n"));
  const std::jthread serving([&](const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { receiver.stop(); });
    receiver.listen_after_bind();
  });
  const Daemon& a = host("a", shared_members().endpoints(), webhook);
  const Daemon& b = host("b", shared_members().endpoints(), webhook);
  a.ask({"tenant", "set", "acme", "--plan", "prepaid"});
  b.ask({"credit", "add", "acme", "5", "--key", "k"});
  ASSERT_TRUE(spends(b, "spend/acme", 5 * kDollar, kDollar));

  const auto has_settled = [](const Daemon& daemon) {
    dollars_spent(daemon);
    const std::string listed = daemon.allot({"--json", "webhook", "list"}).out;
    return absl::StrContains(listed, "quota.exhausted") && !absl::StrContains(listed, "pending");
  };
  ASSERT_TRUE(eventually([&] {
    if (!has_settled(a) || !has_settled(b)) return false;
    const std::scoped_lock lock(mutex);
    return types.size() >= 2;
  }));
  const std::scoped_lock lock(mutex);
  EXPECT_THAT(types, testing::ElementsAre("credit.low", "quota.exhausted"));
}

}  // namespace
}  // namespace allot::harness
