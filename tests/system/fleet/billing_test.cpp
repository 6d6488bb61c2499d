// Facts reach the billing host, and count once.
#include "ledger/crypto/digest.hpp"
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {
namespace {

class FleetBilling : public BillingFleetTest {
 protected:
  // The host a makes the invoices, but for those of the tenant own, which b makes.
  std::string billing_config(const std::string& host, const std::string& url,
                             const char* sources = "'*', 'allot:fleet'") {
    const std::string rest = billed_by_a(host, url, sources) + fmt::format(R"(
[[fleet.billing]]
host = 'b'
tenants = ['own']
url = '{0}'
token_file = '{1}'
[billing]
idle_after = '0s'
lateness = '0s'
roll_up_every = '1s'
[[meter]]
name = 'tokens'
quota = 'tokens/{{tenant}}'
dimensions = ['model']
[[price]]
meter = 'tokens'
version = 'v'
unit_price = '1'
)",
                                                                           url, token_file_);
    return config(host, shared_quota("tokens/*", "limit = 1000"), shared_members().endpoints(), rest);
  }

  static std::string event(const char* id, const char* data, const char* tenant = "acme") {
    return fmt::format(
        R"({{"specversion":"1.0","id":"{}","source":"gw","type":"tokens","subject":"{}","time":"2024-09-03T10:00:00.123456789Z","data":{{{}}}}})"
        "\n",
        id, tenant, data);
  }

  static testing::AssertionResult bills(const Daemon& daemon, const std::string& period, const char* total) {
    return comes_to([&] { return daemon.ask({"invoice", "show", "acme", period}); },
                    fmt::format(R"({{"total": "{}"}})", total));
  }

  Relay relay_{std::vector{port_}};
  const std::string url_ = relay_.endpoints()[0];
};

TEST_F(FleetBilling, ATenantsPoolTurnsOnItsClockThoughItsTemplateIsShared) {
  std::string toml = billing_config("a", url_);
  toml.replace(toml.find("limit = 1000"), 0, "window = 'month'\n");
  const Daemon& a = start(toml + "[[contract]]\ntenant = 'acme'\ntime_zone = 'Asia/Tokyo'\n");
  for (const auto& [quota, hour] : {std::pair("tokens/acme", "T15:00"), {"tokens/else", "T00:00"}}) {
    ASSERT_TRUE(comes_to([&] { return a.ask({"consume", quota, "1"}); }, R"({"status": "ok"})"));
    EXPECT_THAT(a.ask({"fleet", "status", quota})["quotas"][0].value("resets_at", ""),
                testing::HasSubstr(hour));
  }
  EXPECT_THAT(a.ask({"fleet", "apply", "--dry-run"}), Has(R"({"pools": 0})"));
}

TEST_F(FleetBilling, EachFactIsInvoicedOnceAndChargedOnce) {
  const Daemon& a = start(billing_config("a", url_));
  Daemon& b = start(billing_config("b", url_));
  const std::string first = event("1", R"("quantity":"10.5","model":"x","note":{"n":[1e2,"\"\n"]})");
  relay_.set_trap("allotdigest", Relay::Trap::answer);
  b.ask({"ingest", "-"}, first + event("2", R"("quantity":"-0.5","corrects":"1","reason":"why")") +
                             event("3", R"("quantity":7)", "own"));
  ASSERT_TRUE(eventually([&] { return relay_.has_caught(); }));
  b.kill();
  b.start();
  EXPECT_TRUE(comes_to([&] { return a.ask({"status"}); },
                       R"({"metering": {"events": {"accepted": 2, "duplicate": 2}}})"));
  EXPECT_TRUE(bills(a, "2024-09", "10.00"));
  EXPECT_THAT(a.ask({"ingest", "-"}, first), Has(R"({"duplicate": 1})"));
  EXPECT_THAT(a.ask({"usage", "acme", "2024-09", "--group", "model"}).dump(), HasSubstr(R"("model":"x")"));

  // The same commit at the same place in two ledgers.
  ASSERT_TRUE(spends(a, "tokens/acme", 100, 100));
  ASSERT_TRUE(spends(b, "tokens/acme", 100, 100));
  EXPECT_TRUE(
      bills(a, a.ask({"query", "tokens/acme"}).at("as_of").get<std::string>().substr(0, 7), "200.00"));
  EXPECT_TRUE(
      comes_to([&] { return a.ask({"fleet", "status", "tokens/acme"}); }, R"({"quotas": [{"spent": 210}]})"));
  EXPECT_THAT(a.ask({"query", "tokens/acme"}), Has(R"({"committed": 100})"));

  const Json refused = b.ask({"invoice", "close", "acme", "2024-09"});
  EXPECT_THAT(refused, Has(R"({"status": "elsewhere", "exit": 1})"));
  EXPECT_THAT(refused.value("message", ""), HasSubstr("on the host a"));
  EXPECT_THAT(b.ask({"usage", "acme", "2024-09"}), Has(R"({"billing_host": "a"})"));
  EXPECT_TRUE(
      comes_to([&] { return b.ask({"invoice", "close", "own", "2024-09"}); }, R"({"total": "7.00"})"));
  EXPECT_TRUE(shows(b, R"({"facts_unsent": 0})"));
  EXPECT_THAT(a.ask({"status"}),
              Has(R"({"metering": {"events": {"conflict": 0, "invalid": 0}, "tenants": 1}})"));

  // The cursor is on disk.
  b.restart();
  b.ask({"ingest", "-"}, event("4", R"("quantity":1)"));
  EXPECT_TRUE(bills(a, "2024-09", "11.00"));
  EXPECT_THAT(a.ask({"status"}), Has(R"({"metering": {"events": {"duplicate": 3}}})"));
}

TEST_F(FleetBilling, ADomainsFactsReachThatDomainOfItsBillingHost) {
  const std::string lab = fmt::format(R"(
[[domain]]
name = 'lab'
quotas = ['tokens/lab']
[[fleet.billing]]
host = 'a'
domain = 'lab'
url = '{}'
token_file = '{}'
[[principal]]
name = 'lab'
domain = 'lab'
token_sha256 = '{}'
scopes = ['ingest']
tenants = ['*']
sources = ['*', 'allot:fleet']
)",
                                      url_, secrets_.write("lab", "other\n"), crypto::sha256_hex("other"));
  const Daemon& a = start(billing_config("a", url_) + lab);
  const Daemon& b = start(billing_config("b", url_) + lab);
  a.ask({"--domain", "lab", "ingest", "-"}, event("1", R"("quantity":1)", "lab"));
  b.ask({"--domain", "lab", "ingest", "-"}, event("2", R"("quantity":20)", "lab"));
  b.ask({"ingest", "-"}, event("3", R"("quantity":300)"));
  EXPECT_TRUE(
      comes_to([&] { return a.ask({"invoice", "show", "lab", "2024-09"}); }, R"({"total": "21.00"})"));
  EXPECT_TRUE(bills(a, "2024-09", "300.00"));
  EXPECT_THAT(b.ask({"invoice", "show", "lab", "2024-09"}), Has(R"({"status": "elsewhere"})"));
}

TEST_F(FleetBilling, AnInvoiceWaitsForAHostThatIsBehind) {
  const Daemon& a = start(billing_config("a", url_, "'*'"));
  const Daemon& b = start(billing_config("b", url_));
  b.ask({"ingest", "-"}, event("b", R"("quantity":5)"));
  a.ask({"ingest", "-"}, event("a", R"("quantity":1)"));
  EXPECT_TRUE(shows(b, R"({"facts_unsent": 1})"));
  EXPECT_TRUE(eventually(
      [&] { return b.log().find("may not send for the source \"allot:fleet\"") != std::string::npos; }));
  const auto close = [&] { return a.ask({"invoice", "close", "acme", "2024-09"}); };
  EXPECT_TRUE(eventually([&] {
    return a.ask({"invoice", "close", "acme", "2199-01"}).value("message", "").find("the host b") !=
           std::string::npos;
  }));
  EXPECT_THAT(close(), Has(R"({"status": "not_ready"})"));
  a.write_config(billing_config("a", url_));
  a.ask({"reload"});
  EXPECT_TRUE(comes_to(close, R"({"state": "final", "total": "6.00"})"));
}

}  // namespace
}  // namespace allot::harness
