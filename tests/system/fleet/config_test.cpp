#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

#include "daemon/config/rules/tenant_rules.hpp"

namespace allot::config {
namespace {

const std::string kLeastFleet = "[fleet]\nhost = 'a'\nendpoints = ['http://127.0.0.1:1']\n";

std::string refusal_of(const std::string& text) {
  try {
    parse(text, "f.toml");
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(FleetConfig, NamesTheLineOfEachContradiction) {
  const std::string pool = "[[quota]]\nname = 'p'\nlimit = 9\nscope = 'fleet'\n";
  const std::string tenant = "[[quota]]\nname = 'p/t'\nlimit = 5\n";
  const std::string billing = "[[fleet.billing]]\nhost = 'b'\ntoken_file = 't'\n";
  const std::vector<std::array<std::string, 3>> cases{
      {pool, "f.toml:4", "needs a [fleet]"},
      {tenant + "home = 'a'", "f.toml:4", "home needs a [fleet]"},
      {kLeastFleet + pool + tenant + "guarantee = 2", "f.toml:11", "needs a home"},
      {kLeastFleet + pool + "home = 'a'\n" + tenant + "home = 'b'", "f.toml:12", "at home on a"},
      {kLeastFleet + tenant + "home = 'a b'", "f.toml:7", "a host's name"},
      {"[fleet]\nhost = 'a/b'", "f.toml:2", "a host's name"},
      {"[fleet]\nhost = 'a'", "f.toml:1", "needs endpoints"},
      {"[fleet]\nhost = 'a'\nendpoints = ['etcd:2379']", "f.toml:3", "not an address"},
      {"[fleet]\nhost = 'a'\nendpoints = ['http://etcd']", "f.toml:3", "with a port"},
      {"[fleet]\nhost = 'a'\nendpoints = ['http://etcd:1/v3']", "f.toml:3", "no path"},
      {"[fleet]\nhost = 'a'\nendpoints = ['http://etcd:1']\nuser = 'u'\npassword_file = 'p'", "f.toml:3",
       "in the clear"},
      {kLeastFleet + "user = 'u'", "f.toml:4", "go together"},
      {kLeastFleet + "ca_file = 'ca'", "f.toml:3", "has no TLS"},
      {kLeastFleet + "prefix = '/allot'", "f.toml:4", "ends with a slash"},
      {kLeastFleet + "[[meter]]\nname = 'm'", "f.toml:1", "where invoices are made"},
      {kLeastFleet + billing, "f.toml:5", "needs url and token_file"},
      {kLeastFleet + billing + "url = 'http://b:1'", "f.toml:7", "in the clear"},
      {kLeastFleet + billing + "url = 'https://b:1'\ntenants = ['t']", "f.toml:4", "no list of tenants"},
      {kLeastFleet + billing + "url = 'https://b:1'\n[[fleet.billing]]\nhost = 'a'", "f.toml:8",
       "already billed on b"},
  };
  for (const auto& [text, place, reason] : cases)
    EXPECT_THAT(refusal_of(text),
                testing::AllOf(testing::StartsWith(place + ":"), testing::HasSubstr(reason)))
        << text;
  EXPECT_EQ(refusal_of(kLeastFleet + pool + tenant + "guarantee = 2\nhome = 'b'"), "accepted");
}

TEST(FleetConfig, ANamedTenantWinsOverTheRest) {
  const Config config =
      parse(kLeastFleet +
                "[[fleet.billing]]\nhost = 'a'\n[[fleet.billing]]\nhost = 'b'\ntenants = ['acme']\n"
                "url = 'http://[::1]:1/'\ntoken_file = 't'",
            "f.toml");
  EXPECT_EQ(config.fleet->billing_host("", "acme")->url, "http://[::1]:1");
  EXPECT_EQ(config.fleet->billing_host("", "globex")->host, "a");
}

const std::string kBilledFleet = kLeastFleet + "[[fleet.billing]]\nhost = 'a'\n";

FleetPlans stored_by(const std::string& text) {
  FleetPlans plans;
  const Config config = parse(text, "f.toml");
  for (const auto& [name, own] : config.file->plans) plans[name] = {1, own.terms};
  return plans;
}

TEST(FleetConfig, APlanHasTheSameTermsWhateverAHostsTemplatesSay) {
  const std::string billing = kBilledFleet + "[billing]\nbudget = 'spend/{tenant}'\n";
  const std::string first = billing + R"(
[[quota]]
name = 'spend/*'
kind = 'budget'
limit = '1'
window = 'month'
soft = [80]
scope = 'fleet'
[[plan]]
name = 'a "b" \ c/é'
fee = 49
included = '0.5'
prepaid = true
low_credit = '1234.50'
quotas = [{name = 'spend/{tenant}', limit = '1234.000001'}, {name = 'calls/{tenant}/*', rate = '7/90s'},
          {name = 'jobs/{tenant}', kind = 'concurrency', limit = 2}, {name = 'disk/{tenant}', limit = '10TiB'},
          {name = 'mail/{tenant}', limit = 3, window = '90s'}]
)";
  const Config other = parse(billing + R"(
[[quota]]
name = 'spend/*'
kind = 'budget'
limit = '2'
window = 'day'
scope = 'fleet'
[[quota]]
name = 'disk/*'
limit = 1
window = 'hour'
soft = [50]
[[quota]]
name = 'calls/*/*'
rate = '1/s'
burst = 99
)",
                             "f.toml");
  const Config taken = with_terms(other, stored_by(first), {});
  EXPECT_THAT(taken.unusable_plans, testing::IsEmpty());
  EXPECT_EQ(taken.metering.rules->describe_plans(), parse(first, "f.toml").metering.rules->describe_plans());
}

TEST(FleetConfig, LeavesOutOnlyThePlanThatDoesNotFit) {
  const std::string budget = "[[quota]]\nname = 's/*'\nkind = 'budget'\nlimit = '1'\n";
  const std::string billing = "[billing]\nbudget = 's/{tenant}'\n";
  FleetPlans plans = stored_by(kBilledFleet + billing + budget +
                               "scope = 'fleet'\n[[plan]]\nname = 'paid'\nfee = 1\nprepaid = true\n"
                               "[[plan]]\nname = 'free'\nquotas = [{name = 'q/{tenant}', limit = 1}]");
  const auto expect_left_out = [&](const std::string& text, const std::string& reason) {
    const Config config = with_terms(parse(text, "f.toml"), plans, {});
    EXPECT_THAT(config.unusable_plans,
                testing::ElementsAre(testing::Pair("paid", testing::HasSubstr(reason))));
    EXPECT_THAT(config.metering.catalog->plans, testing::ElementsAre(testing::Key("free")));
  };
  expect_left_out(kBilledFleet, "has no [billing]");
  expect_left_out(kBilledFleet + "[billing]\ncurrency = 'EUR'", "in USD, but this host bills in EUR");
  expect_left_out(kBilledFleet + "[billing]", "the fleet's plan \"paid\": a prepaid plan needs a budget");
  expect_left_out(kBilledFleet + billing + budget, R"(needs scope = "fleet")");
  expect_left_out(kLeastFleet + billing + budget + "scope = 'fleet'", "where invoices are made");
  for (const char* toml :
       {"name = ", "name = 'free'", "name = 'paid'\nquotas = 3", "name = 'paid'\nlater = 1"}) {
    plans["paid"].terms = {toml};
    expect_left_out(kBilledFleet, "the fleet's plan \"paid\"");
  }
}

}  // namespace
}  // namespace allot::config
