#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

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

}  // namespace
}  // namespace allot::config
