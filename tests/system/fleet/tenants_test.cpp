// Tenants, overrides, credit and webhooks across hosts.
#include <absl/strings/match.h>
#include <httplib.h>

#include <future>

#include "client/src/control.hpp"
#include "tests/system/fleet/tenants_fixture.hpp"

namespace allot::harness {
namespace {

Json set_plans(const Daemon& daemon, int count, const std::string& plan) {
  Json tenants = Json::array();
  for (int each = 0; each < count; ++each)
    tenants.push_back({{"tenant", fmt::format("t{}", each)}, {"plan", plan}});
  return control::call(daemon.socket(), {{"op", "tenants_set"}, {"tenants", tenants}}, 30s);
}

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

TEST_F(FleetTenants, ALateRetryOnAnotherHostUndoesNoLaterChange) {
  const Daemon& a = host("a");
  ASSERT_THAT(a.ask({"tenant", "set", "acme", "--plan", "pro"}), Has(R"({"plan": "pro"})"));
  ASSERT_THAT(a.ask({"tenant", "suspend", "acme", "--key", "unpaid"}), Has(R"({"replayed": false})"));
  ASSERT_THAT(a.ask({"tenant", "resume", "acme"}), Has(R"({"state": "active"})"));
  EXPECT_THAT(host("b").ask({"tenant", "suspend", "acme", "--key", "unpaid"}),
              Has(R"({"state": "active", "replayed": true})"));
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

TEST_F(FleetTenants, APackageIsBegunOnNoHostWithoutCreditForAllOfIt) {
  be_patient();
  const std::string package =
      "[[price]]\nmeter = 'out'\nversion = 'v'\nwhere = {model = 'x'}\nmodel = 'package'\n"
      "package_size = 500\npackage_price = '5'\n";
  const Daemon& a = host("a", shared_members().endpoints(), package);
  const Daemon& b = host("b", shared_members().endpoints(), package);
  b.ask({"tenant", "set", "acme", "--plan", "prepaid"});
  b.ask({"credit", "add", "acme", "14", "--key", "k"});
  std::uint64_t dollars = 0;
  ASSERT_TRUE(eventually([&] { return (dollars += dollars_spent(b) + dollars_spent(a)) >= 10; }, 30s));
  EXPECT_TRUE(comes_to([&] { return a.ask({"tenant", "show", "acme"}); }, R"({"credit": "4.00"})"));
  EXPECT_EQ(dollars + dollars_spent(b) + dollars_spent(a), 10);
}

TEST_F(FleetTenants, ATopUpExpiresOnAHostThatIsCutOff) {
  const TempDir programs;
  write_programs_at(programs, "@2025-06-10 12:00:00");
  Daemon& b = start(host_config("b", relay_to_etcd_.endpoints(), "", "borrow = '20.00'"), programs.path());
  ASSERT_TRUE(shows(b, R"({"connected": true})"));
  b.ask({"tenant", "set", "acme", "--plan", "prepaid"});
  b.ask({"credit", "add", "acme", "3", "--key", "lasting"});
  b.ask({"credit", "add", "acme", "10", "--key", "trial", "--expires", "2025-06-11"});
  ASSERT_TRUE(spends(b, "spend/acme", kDollar, kDollar));
  relay_to_etcd_.cut();
  ASSERT_TRUE(shows(b, R"({"connected": false})"));
  ASSERT_TRUE(spends(b, "spend/acme", kDollar, kDollar));

  b.stop();
  write_programs_at(programs, "@2025-06-11 00:00:00");
  b.start();
  // Only the billing host could tell it that the trial paid for those two.
  EXPECT_TRUE(spends(b, "spend/acme", kDollar, kDollar));
  EXPECT_NE(b.ask({"consume", "spend/acme", "0.01"}).at("status"), "ok");
  b.stop();  // libfaketime clears its shared memory at exit
}

TEST_F(FleetTenants, OnlyTheBillingHostBackdatesAChangeOfPlan) {
  const Daemon& a = host("a");
  const Daemon& b = host("b");
  EXPECT_THAT(b.ask({"tenant", "set", "acme", "--plan", "prepaid", "--from", "2025-01-01"}),
              Has(R"({"plan": "prepaid"})"));
  const Words backdated{"tenant", "set", "acme", "--plan", "pro", "--from", "2025-02-01"};
  EXPECT_THAT(b.ask(backdated), Has(R"({"status": "elsewhere"})"));
  EXPECT_THAT(a.ask(backdated), Has(R"({"plan": "pro", "replayed": false})"));
  EXPECT_THAT(b.ask({"tenant", "set", "acme", "--plan", "prepaid"}), Has(R"({"plan": "prepaid"})"));
}

TEST_F(FleetTenants, BatchesThatMeetChangeEachTenantOnce) {
  be_patient();
  const Daemon& a = host("a");
  const Daemon& b = host("b");
  auto at_once = std::async(std::launch::async, set_plans, std::cref(a), 700, "pro");
  const int by_b = set_plans(b, 1000, "pro").at("changed");
  EXPECT_EQ(by_b + at_once.get().at("changed").get<int>(), 1000);
  // Each follows the other too closely for the watch.
  for (int round = 0; round < 3; ++round) {
    EXPECT_THAT(set_plans(a, 1000, "prepaid"), Has(R"({"changed": 1000})"));
    EXPECT_THAT(set_plans(b, 1000, "pro"), Has(R"({"changed": 1000})"));
  }
  EXPECT_EQ(b.ask({"tenant", "show", "t999"}).at("history").size(), 7);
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
