#include "daemon/fleet/records.hpp"

#include <gmock/gmock.h>

#include <fstream>

#include "bench/harness/process.hpp"
#include "daemon/fleet/clock.hpp"
#include "daemon/fleet/plan_copy.hpp"

namespace allot::fleet {
namespace {

const config::FleetPlans kGoldenPlans{
    {"old", {1, {"name = \"old\"\n"}, true}},
    {"pro", {1'750'000'000'000, {"name = \"pro\"\nfee = \"49.00\"\n", "USD"}}}};

TEST(FleetRecords, MatchTheGoldenFileBothWays) {
  std::ifstream golden(ALLOT_SOURCE_DIR "/tests/system/fleet/golden/records-1.jsonl");
  const auto check = [&]<class Record>(const Record& record) {
    std::string line;
    std::getline(golden, line);
    EXPECT_EQ(encode(record), line);
    EXPECT_TRUE(decode<Record>(line, "golden") == record) << line;
  };
  config::Window day;
  ASSERT_TRUE(absl::LoadTimeZone("Asia/Tokyo", &day.zone));
  const std::vector<lending::Share> shares{{"a", UINT64_MAX, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14},
                                           {.borrower = "b/lab", .retired = true}};
  check(PoolRecord{{{.limit = 100, .window = day}, 1, 2, 4, 3, shares}, {"b/lab"}});
  check(RuleRecord{lending::Terms{config::QuotaKind::rate, 200, {1, 10}}});
  check(RuleRecord{.home = "a"});
  check(HostRecord{"i", -150, {"tokens/*"}, {{"b", 7}}});
  check(LiveRecord{"p", 2});
  check(ClockRecord{"a", 5, 3333});
  check(CallRecord{"tokens"});
  check(MemberRecord{"i", "g", 9});
  check(CursorRecord{"f", "t", 64});
  check(MemberRecord{"i", "g", 9, 4});

  const config::Window year{.unit = config::Window::Unit::year, .anchor_day = 17, .anchor_month = 3};
  check(PoolRecord{{.terms = {.limit = 100, .window = year},
                    .thresholds = {{{{80, 100}}, 100}, {{"a", 7, {1, 80, 85, 100}}}},
                    .window_is_new = true}});

  check(ChangeRecord{{"acme", 3, ledger::TenantAction::credit, 17, 1, "ann", "pay-1", 2, "UTC", 5, 6}});
  check(BalanceRecord{{"acme", 1, -2, 3, 4, 5}});
  check(OverridesRecord{7, {{"", 50, {1, 100}, 9, "ann", "trial"}}});
  check(PoolRecord{{.terms = {.limit = 100, .money_places = 6, .credit = 40}, .terms_version = 33}});
  check(ChangeRecord{{.tenant = "acme", .action = ledger::TenantAction::suspend}});
  check(PlanRecord{kGoldenPlans.at("pro")});
  check(PlanCopyRecord{{{"old", {kGoldenPlans.at("old")}}, {"pro", {kGoldenPlans.at("pro")}}}});
  check(BalanceRecord{{"acme", 1, -2, 3, 4, 5, ledger::Hash{UINT64_MAX}}});
  check(PoolRecord{{.terms = {.limit = 100, .money_places = 6}, .shares = {{.borrower = "a", .lapsed = 7}}}});
  check(PricesRecord{{{9, {{"", 5}, {"acme", 9}}}, "a", "[billing]\n"}});
  check(
      PoolRecord{{.terms = {.limit = 100, .money_places = 6}, .shares = {{.borrower = "a", .repeated = 7}}}});
  check(HostRecord{.instance = "i", .prices_ms = 9});
  check(PoolRecord{{.terms = {.limit = 100, .money_places = 6}, .refund = {8}}});
  check(PoolRecord{{.terms = {.limit = 100, .money_places = 6}, .refund = {.outside_window = 9}}});
  check(PoolRecord{{.terms = {.limit = 100, .money_places = 6},
                    .shares = {{.borrower = "a", .true_ups = {{"2025-06", -2}, {"total", 3}}}}}});
  check(HostRecord{.instance = "i", .billing = {{"", "d"}}});
  check(PoolRecord{
      {.terms = {.limit = 100, .money_places = 6}, .shares = {{.borrower = "a", .repeats_true_ups = true}}}});
  check(CursorRecord{"f", "t", 64, 9});
  check(ChangeRecord{{.tenant = "acme", .key = ledger::RecordedKey{UINT64_MAX, 2, 3}}});
  check(RaftIndexRecord{12});
}

TEST(FleetRecords, AnEncryptedCopyOfThePlansOpensOnlyWithItsKeyring) {
  namespace fs = std::filesystem;
  const fs::path keys = ALLOT_SOURCE_DIR "/tests/unit/ledger/crypto/golden";
  const harness::TempDir data;
  const config::Config config = config::parse(
      "billing = {}\nencryption = {key_file = 'key'}\n"
      "fleet = {host = 'a', endpoints = ['http://127.0.0.1:1'], billing = [{host = 'a'}]}",
      keys / "allot.toml");
  for (const char* folder : {"fleet", "ledger"}) fs::create_directory(data.path() / folder);
  fs::copy(ALLOT_SOURCE_DIR "/tests/system/fleet/golden/plans-sealed-1.json",
           data.path() / "fleet/plans.json");
  EXPECT_THAT([&] { with_last_known_terms(config, data.path()); },
              testing::ThrowsMessage<Unreadable>(testing::HasSubstr("plans.json: it is encrypted")));
  fs::copy(keys / "keyring", data.path() / "ledger");
  const config::Config opened = with_last_known_terms(config, data.path());
  EXPECT_TRUE(opened.fleet_plans == kGoldenPlans);
  EXPECT_EQ(opened.metering.catalog->plans.at("pro").fee.text(2), "49.00");
}

TEST(FleetRecords, RefuseWhatThePoolCouldNotWorkWith) {
  for (const char* text :
       {"", "[]", R"({"version":2,"home":"","terms":null})",
        R"({"version":1,"home":"","terms":{"kind":"x","limit":1}})",
        R"({"version":1,"home":"","terms":{"kind":"capacity","limit":-1}})",
        R"({"version":1,"home":"","terms":{"kind":"rate","limit":1,"rate":{"units":1,"period_ms":0}}})"}) {
    EXPECT_THROW(decode<RuleRecord>(text, "key"), Unreadable) << text;
  }
}

TEST(FleetClock, FollowsTheMajorityAndOfTwoTheEarlier) {
  FleetClock clock;
  EXPECT_EQ(clock.skew_ms({90'000, 0}), 0);
  clock.hear({"fast", 500'000, 1000}, {90'000, 0});
  EXPECT_EQ(clock.skew_ms({90'000, 0}), 0);
  clock.hear({"slow", 10'000, 1000}, {90'000, 0});
  EXPECT_EQ(clock.skew_ms({90'000, 0}), 0);
  clock.hear({"true", 90'000, 1000}, {90'000, 0});
  EXPECT_EQ(clock.skew_ms({400'000, 1000}), 309'000) << "a step of its own clock shows at once";
}

TEST(FleetClock, AReadingThatComesLateIsNoSkew) {
  FleetClock clock;
  clock.survey({{"b", 88'000, 3000}}, {90'000, 0});
  EXPECT_EQ(clock.skew_ms({90'000, 0}), 0);
  clock.hear({"b", 91'000, 3000}, {91'002, 1002});
  clock.hear({"b", 94'000, 3000}, {96'000, 6000});
  EXPECT_EQ(clock.skew_ms({96'000, 6000}), 0);
}

TEST(FleetClock, RemembersAHostThatHasGoneForAMinute) {
  FleetClock clock;
  clock.hear({"b", 10'000, 3000}, {90'000, 0});
  clock.survey({}, {100'000, 10'000});
  EXPECT_EQ(clock.skew_ms({100'000, 10'000}), 80'000);
  clock.survey({}, {151'000, 61'000});
  EXPECT_EQ(clock.skew_ms({151'000, 61'000}), 0);
}

}  // namespace
}  // namespace allot::fleet
