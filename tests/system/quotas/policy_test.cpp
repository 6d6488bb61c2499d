// Overrides, names from parts and the history of refusals, through the programs.
#include <allot/name.hpp>
#include <set>
#include <sstream>

#include "bench/harness/client.hpp"
#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

constexpr const char* kPolicyQuotas =
    "quota = [{name = 'api/*', rate = '10/min'}, {name = 'tokens/*', limit = 10}, {name = 'tokens/*/*', "
    "limit = 5}]\n";

std::vector<Json> listed_overrides(const Daemon& daemon, const std::string& prefix) {
  std::istringstream lines(daemon.allot({"--json", "limit", "list", prefix}).out);
  std::vector<Json> rows;
  for (std::string line; std::getline(lines, line);) rows.push_back(Json::parse(line));
  return rows;
}

TEST(LimitCommand, SetsARateAndListsWhatIsInForceAndWhatComesAfterIt) {
  Daemon daemon(kPolicyQuotas);
  EXPECT_THAT(daemon.ask({"limit", "set", "api/a", "600/h"}), Has(R"({"limit":600, "rate":"10/min"})"));
  EXPECT_THAT(daemon.ask({"limit", "set", "api/a", "200/s", "--burst", "50", "--ttl", "1h"}),
              Has(R"({"limit":50, "rate":"200/s"})"));
  for (const char* name : {"tokens/a", "tokens/ab"})
    daemon.ask({"limit", "set", name, "70", "--reason", "why"});
  daemon.restart();
  EXPECT_THAT(listed_overrides(daemon, "api"),
              testing::ElementsAre(Has(R"({"quota":"api/a", "rate":"200/s", "limit":50, "in_force":true})"),
                                   Has(R"({"rate":"10/min", "limit":600, "until":null, "in_force":false})")));
  EXPECT_THAT(listed_overrides(daemon, "tokens/a"),
              testing::ElementsAre(Has(R"({"limit":70, "rate":null, "reason":"why"})")));
  EXPECT_THAT(daemon.allot({"ledger", "dump", "--data-dir", daemon.data_dir(), "--kind", "limit_set"}).out,
              testing::HasSubstr("api/a=50 at 200/s until"));
  EXPECT_THAT(daemon.allot({"limit", "list"}).out, testing::HasSubstr("tokens/ab"));
  EXPECT_THAT(
      daemon.ask({"explain", "api/a", "1"}),
      Has(R"({"levels":[{"rule":"200 every 1s, burst 50", "origins":[{"key":"rate", "quota":null}]}]})"));
  EXPECT_THAT(daemon.ask({"limit", "unset", "api/a"}), Has(R"({"limit":10})"));
  EXPECT_THAT(listed_overrides(daemon, "api"), testing::IsEmpty());

  EXPECT_THAT(daemon.ask({"limit", "set", "tokens/a", "5/s"}), IsInvalid("is a capacity"));
  EXPECT_THAT(daemon.ask({"limit", "set", "api/a", "0/s"}), IsInvalid("above 0"));
  EXPECT_THAT(daemon.ask({"limit", "set", "api/a", "5", "--burst", "9"}), IsInvalid("--burst"));
}

TEST(Explain, ShowsRefusalsFromBeforeARestart) {
  Daemon daemon(kPolicyQuotas);
  daemon.ask({"consume", "tokens/a", "10"});
  ASSERT_THAT(daemon.ask({"consume", "tokens/a/m", "1"}), Has(R"({"status":"exhausted"})"));
  daemon.restart();
  const Json levels = daemon.ask({"explain", "tokens/a/m", "1"}).at("levels");
  EXPECT_THAT(levels.at(0).at("refused"), testing::ElementsAre(Has(R"({"reason":"over_limit", "count":1})")));
  EXPECT_THAT(levels.at(1).at("refused"), testing::IsEmpty());
  EXPECT_THAT(daemon.allot({"explain", "tokens/a/m", "0", "--since", "2h"}).out,
              testing::HasSubstr("1 refused in the minute from"));
}

TEST(QuotaName, KeepsAnyTextOnePartOfItsOwn) {
  EXPECT_EQ(quota_name({"tokens", "Müller", "vendor/small", "a%40b"}), "tokens/Müller/vendor%2Fsmall/a%40b");
  const Daemon daemon(kPolicyQuotas);
  const Client client = connect_to(daemon);
  std::set<std::string> names;
  for (const char* part : {"a/b", "a%2Fb", "a%252Fb", "*", "%2A", "", "%", "%25", "/", "\n", "\xc2\x85",
                           "\xff", "\xc3", "[a,b]", "--json", "status"}) {
    const std::string name = quota_name({"tokens", part, part});
    EXPECT_TRUE(names.insert(name).second) << name;
    EXPECT_TRUE(client.consume(client.quota(name), 5)) << name;
    EXPECT_EQ(daemon.allot({"name", "--", "tokens", part, part}).out, name + "\n");
  }
  EXPECT_THAT(daemon.ask({"name", "tokens", std::string(100, '/')}), IsInvalid("longer than 255"));
}

}  // namespace
}  // namespace allot::harness
