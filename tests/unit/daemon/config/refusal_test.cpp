#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

namespace allot::config {
namespace {

void expect_refusal(const std::string& text, int line, const char* reason) {
  EXPECT_THAT([&] { parse(text, "a.toml"); },
              testing::ThrowsMessage<ConfigError>(testing::AllOf(
                  testing::StartsWith("a.toml:" + std::to_string(line) + ": "), testing::HasSubstr(reason))))
      << text.substr(0, 500);
}

// `keys` begins on line 3.
void expect_quota_refusal(const std::string& keys, int line, const char* reason) {
  expect_refusal("[[quota]]\nname = 'q'\n" + keys, line, reason);
}

TEST(ConfigRefusal, AnUnknownKeySuggestsTheNearOne) {
  expect_quota_refusal("limt = 5", 3, "unknown key \"limt\" in [[quota]]; did you mean \"limit\"?");
  expect_refusal("\n[[quotas]]", 2, "did you mean \"quota\"?");
  expect_refusal("[ledger]\nio = 'iouring'", 2, "did you mean \"io_uring\"?");
  expect_refusal("[quota]\nname = 'q'", 1, "[[quota]]");
}

TEST(ConfigRefusal, ADuplicateNamesBothPlaces) {
  expect_quota_refusal("limit = 1\n[[quota]]\nname = 'q'\nlimit = 2", 5, "already defined at a.toml:2");
}

TEST(ConfigRefusal, ALimitOutOfRangeStatesTheRange) {
  for (const char* limit : {"-1", "281474976710656", "'1EiB'", "99999999999999999999", "1.5", "true"}) {
    expect_quota_refusal(std::string("limit = ") + limit, 3, "0 to 281474976710655");
  }
  EXPECT_EQ(parse("quota = [{name='q', limit=30_000_000_000}]", "a").rule_for("q")->limit, 30'000'000'000U);
}

TEST(ConfigRefusal, KeysThatContradictTheKind) {
  expect_quota_refusal("", 2, "needs a limit or a rate");
  expect_quota_refusal("rate = '1/s'\nwindow = 'day'", 4, "has no window");
  expect_quota_refusal("rate = '1/s'\nlimit = 5", 4, "burst instead");
  expect_quota_refusal("rate = '1/s'\nguarantee = 1", 4, "cannot be guaranteed");
  expect_quota_refusal("rate = '1/s'\ndurability = 'strict'", 4, "only a capacity");
  expect_quota_refusal("rate = '1/s'\nkind = 'capacity'", 3, "the kind is capacity");
  expect_quota_refusal("limit = 1\nburst = 2", 4, "only a rate");
  expect_quota_refusal("limit = 1\nkind = 'concurrency'\nwindow = 'day'", 5, "window does not apply");
  expect_quota_refusal("limit = 1\ndurability_step = 2", 4, "strict");
  expect_quota_refusal("limit = 1\nwindow = '24h'\ntime_zone = 'Asia/Tokyo'", 5, "time_zone does not apply");
}

TEST(ConfigRefusal, MalformedValues) {
  expect_quota_refusal("limit = ", 3, "parsing");
  for (const char* rate : {"100", "'100'", "'0/s'", "'1/0s'", "'1/fortnight'", "'1/7d'", "'1/'"}) {
    expect_quota_refusal(std::string("rate = ") + rate, 3, "write it like");
  }
  expect_quota_refusal("limit = 1\nwindow = 'daily'", 4, "minute, hour, day");
  expect_quota_refusal("limit = 1\nsoft = 0.8", 4, "percentages");
  expect_quota_refusal("limit = 1\nweight = 0", 4, "1 to 65535");
  expect_refusal("[[quota]]\nname = 'team-*'", 2, "whole part");
  expect_refusal("[[quota]]\nname = 'a//b'", 2, "empty part");
}

TEST(ConfigRefusal, ATimeZoneThatIsUnknownOrDependsOnTheMachine) {
  for (const char* zone : {"Mars/Olympus", "", "/usr/share/zoneinfo/UTC", "../zoneinfo/UTC", "localtime"}) {
    const std::string key = std::string("time_zone = '") + zone + "'";
    expect_quota_refusal("limit = 1\nwindow = 'day'\n" + key, 5, "is not a time zone");
    expect_refusal("[billing]\n" + key, 2, "is not a time zone");
    expect_refusal("[[contract]]\ntenant = 'a'\n" + key, 3, "is not a time zone");
  }
}

TEST(ConfigRefusal, ANestedSectionIsCalledByItsWholeName) {
  const std::string fleet = "[fleet]\nhost = 'a'\nendpoints = ['http://[::1]:1']\n";
  expect_refusal(fleet + "[[fleet.billing]]", 4, "[[fleet.billing]] needs host");
  expect_refusal(fleet + "[fleet.billing]", 4, "as a [[fleet.billing]] section");
  expect_refusal("[[domain]]\nname = 'a'\ntenants = ['a']\nsegment.holds = 1", 4, "in [domain.segment]");
}

TEST(ConfigRefusal, Addresses) {
  for (const char* url :
       {"a:1", "http://a", "http://:1", "http://a:0", "http://a:1/b", "http://[1.2.3.4]:1", "http://::1:1"})
    expect_refusal(std::string("[fleet]\nhost = 'a'\nendpoints = '") + url + "'", 3, "is not an address");
  expect_refusal("[http]\naddress = 'localhost'", 2, "must be an IP address");
  expect_refusal("[http]\naddress = '::'", 2, "in the clear");
  expect_refusal("[http]\nallow_plaintext = 'yes'", 2, "true or false");
}

TEST(ConfigRefusal, GuaranteesThatCannotBeHonoured) {
  const auto under_pool = [](const std::string& quotas) {
    return "quota = [{name='p', limit=10},\n" + quotas + "]";
  };
  expect_refusal(under_pool("{name='p/a', limit=6, guarantee=6},\n{name='p/x/b', limit=5, guarantee=5}"), 3,
                 "add up to 11, above its limit of 10");
  expect_refusal(under_pool("{name='p/a', limit=1, guarantee=2}"), 2, "its own limit");
  expect_refusal(under_pool("{name='p/*', limit=1, guarantee=1}"), 2, "any number of names");
  expect_refusal(under_pool("{name='p/*/a', limit=1, guarantee=1}"), 2, "any number of names");
  expect_refusal(under_pool("{name='q/a', limit=1, guarantee=1}"), 2, "needs a parent");
  expect_refusal(under_pool("{name='p/a', limit=1, guarantee=1, window='day'}"), 2, "same kind and window");
  expect_refusal(under_pool("{name='p/a', limit=1, guarantee=1, kind='concurrency'}"), 2,
                 "same kind and window");
}

TEST(ConfigRefusal, ATemplatesGuaranteeIsCheckedAgainstEveryParent) {
  const std::string templates = "quota = [{name='t/*', limit=10},\n{name='t/*/z', limit=8, guarantee=8},\n";
  expect_refusal(templates + "{name='t/small', limit=7}]", 2, "under \"t/small\" add up to 8");
  expect_refusal(templates + "{name='t/acme/a', limit=3, guarantee=3}]", 2, "under \"t/acme\" add up to 11");
}

TEST(ConfigRefusal, TooManyGuaranteedSiblings) {
  std::string text = "quota = [{name='p', limit=9999},";
  for (std::size_t i = 0; i <= kMaxGuaranteedSiblings; ++i)
    text += "{name='p/" + std::to_string(i) + "', limit=1, guarantee=1},";
  expect_refusal(text + "]", 1, "more than 1024");
}

TEST(ConfigRefusal, Settings) {
  expect_refusal("[segment]\nmax_threads = 4001", 2, "1 to 4000");
  expect_refusal("[keys]\nretention = 10", 2, "duration in quotes");
  expect_refusal("[ledger]\narchive = 'old'", 2, "keep_for or keep_size");
  expect_refusal("[access]\nusers = ['no such user']", 2, "has no user");
  expect_refusal("[[reconcile]]\nevery = '1m'", 1, "either file or command");
  expect_refusal("[[reconcile]]\nevery = '1m'\ncommand = 'du -b'", 3, "a program and its arguments");
  expect_refusal("quota = [{name='a', limit=1}, {name='b', limit=1}]\nsegment.max_quotas = 1", 2,
                 "names 2 quotas");
}

TEST(ConfigRefusal, AFileThatCannotBeRead) {
  EXPECT_THAT([] { load("/no/such.toml"); },
              testing::ThrowsMessage<ConfigError>(testing::HasSubstr("No such file")));
  EXPECT_THAT([] { load("/"); }, testing::ThrowsMessage<ConfigError>(testing::HasSubstr("Is a directory")));
}

}  // namespace
}  // namespace allot::config
