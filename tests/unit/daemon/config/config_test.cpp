#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

namespace allot::config {
namespace {

using namespace std::chrono_literals;

const Config& example() {
  static const Config config = parse(R"(quota = [
    {name = "tokens", limit = 50_000_000, window = "day", time_zone = "Asia/Tokyo"},
    {name = "tokens/*", limit = 1_000_000, window = "day", time_zone = "Asia/Tokyo", overrun = "charge"},
    {name = "tokens/acme", limit = "20M", guarantee = 5_000_000, weight = 2},
    {name = "tokens/trial", window = "none"},
    {name = "tokens/slow", rate = "10/30s"},
    {name = "tokens/*/*", limit = 10, soft = [95, "80%"]},
    {name = "tokens/*/search", limit = 20, priority = -1},
    {name = "tokens/acme/*", limit = 30, mode = "shadow"},
    {name = "bytes", rate = "5GiB/min"},
    {name = "jobs", limit = 8, kind = "concurrency"},
    {name = "disk", limit = "10TiB", durability = "strict"},
    {name = "small", limit = 5, durability = "strict"},
  ])",
                                     "a.toml");
  return config;
}

TEST(Rules, AnExactNameInheritsWhatItLeavesUnset) {
  const auto rule = example().rule_for("tokens/acme");
  EXPECT_EQ(rule->describe(),
            "20,000,000 every day (Asia/Tokyo), guarantee 5,000,000, weight 2, overruns charged");
  EXPECT_FALSE(rule->is_template);
  EXPECT_EQ(rule->place_of("limit"), "a.toml:4");
  EXPECT_EQ(rule->place_of("window"), "a.toml:3");
}

TEST(Rules, WhatNoLongerAppliesIsNotInherited) {
  EXPECT_EQ(example().rule_for("tokens/trial")->describe(), "1,000,000 until freed, overruns charged");
  EXPECT_EQ(example().rule_for("tokens/slow")->describe(), "1 every 3s, burst 10, overruns charged");
  EXPECT_FALSE(example().rule_for("tokens/slow")->window);
}

TEST(Rules, NamesOfOneTemplateShareOneRule) {
  EXPECT_EQ(example().rule_for("tokens/a"), example().rule_for("tokens/b"));
  EXPECT_TRUE(example().rule_for("tokens/a")->is_template);
  for (const char* name : {"", "other", "tokens/", "tokens//x", "tokens/a/b/c", "jobs/x"}) {
    EXPECT_EQ(example().rule_for(name), nullptr) << name;
  }
}

TEST(Rules, TheLeftmostLiteralWinsAmongTemplates) {
  EXPECT_EQ(example().rule_for("tokens/b/chat")->limit, 10U);
  EXPECT_EQ(example().rule_for("tokens/b/search")->describe(),
            "20 until freed, priority -1, soft at 80%, 95%");
  EXPECT_EQ(example().rule_for("tokens/acme/search")->describe(), "30 until freed, soft at 80%, 95%, shadow");
}

TEST(Rules, ARateIsInLowestTermsWithItsCountAsBurst) {
  EXPECT_EQ(example().rule_for("bytes")->rate, (RateRule{1U << 25, 375}));
  EXPECT_EQ(example().rule_for("bytes")->limit, 5ULL << 30);
}

TEST(Rules, TheStrictStepIsAHundredthAndAtLeastOne) {
  EXPECT_EQ(example().rule_for("disk")->strict_step, (10ULL << 40) / 100);
  EXPECT_EQ(example().rule_for("small")->strict_step, 1U);
}

TEST(Rules, ExactNamesComeParentsFirst) {
  EXPECT_THAT(example().exact_names(), testing::ElementsAre("bytes", "disk", "jobs", "small", "tokens",
                                                            "tokens/acme", "tokens/slow", "tokens/trial"));
}

TEST(Rules, EachTenantMayGuaranteeItsOwnProjects) {
  const Config config =
      parse("quota = [{name='t/*', limit=10}, {name='t/*/a', limit=10, guarantee=10}]", "a");
  EXPECT_EQ(config.rule_for("t/x/a")->guarantee, 10U);
}

TEST(Settings, AnEmptyConfigIsTheDefaultOne) {
  const Config config = parse("", "a.toml");
  EXPECT_EQ(config.segment, Config().segment);
  EXPECT_EQ(config.ledger, Config().ledger);
  EXPECT_EQ(Config().rule_for("a"), nullptr);
}

TEST(Settings, AreReadWithPathsFromTheConfigsFolder) {
  const Config config = parse(R"(
    segment = {max_quotas = "1M", journal_size = "1MiB"}
    keys = {retention = "1h"}
    ledger = {io = "pwrite", keep_for = "30d", archive = "old"}
    access = {users = ["root", 1234], groups = ["root"]}
    reconcile = [{every = "5m", command = ["du", "-b"], apply = true, alert_above = "1KiB"}])",
                              "/etc/allot/a.toml");
  EXPECT_EQ(config.segment.max_quotas, 1'000'000U);
  EXPECT_EQ(config.segment.journal_bytes, 1U << 20);
  EXPECT_EQ(config.keys.retention, 1h);
  EXPECT_EQ(config.ledger.io, log::IoChoice::pwrite);
  EXPECT_EQ(config.ledger.archive, "/etc/allot/old");
  EXPECT_EQ(config.access, (AccessSettings{.users = {0, 1234}, .groups = {0}}));
  EXPECT_THAT(config.reconcile,
              testing::ElementsAre(ReconcileJob{5min, "", {"du", "-b"}, true, 1024, "/etc/allot/a.toml:6"}));
}

TEST(Names, HaveStatedLimits) {
  EXPECT_FALSE(name_problem("a/b/c/d/e/f/g/東京 *"));
  EXPECT_FALSE(name_problem(std::string(255, 'x')));
  EXPECT_TRUE(name_problem(std::string(256, 'x')));
  for (const char* name : {"", "/a", "a/", "a//b", "a/b/c/d/e/f/g/h/i", "a\n", "a\x7f", "a\u0085", "\xff"}) {
    EXPECT_TRUE(name_problem(name)) << name;
  }
}

}  // namespace
}  // namespace allot::config
