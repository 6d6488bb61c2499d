#include <fmt/core.h>
#include <gmock/gmock.h>

#include "billing/pricing/catalog.hpp"
#include "daemon/config/config.hpp"

namespace allot::config::price_list {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::int64_t kJune2025Ms = 1'749'556'800'000;

Config selling(const std::string& sold, const std::string& of_billing = "") {
  return parse("[[quota]]\nname = 's/*'\nkind = 'budget'\nlimit = '1'\n[billing]\nbudget = 's/{tenant}'\n" +
                   of_billing + "\n[[meter]]\nname = 'out'\ndimensions = ['model']\n" + sold,
               "f.toml");
}

std::string price(const std::string& version, const std::string& dollars, const std::string& more = "") {
  return fmt::format("[[price]]\nmeter = 'out'\nversion = '{}'\nunit_price = '{}'\n{}\n", version, dollars,
                     more);
}

std::vector<std::string> repriced(const Config& before, const Config& after) {
  const PriceList last = next_price_list(before, {}, kJune2025Ms);
  const PriceList next = next_price_list(after, last, kJune2025Ms);
  std::vector<std::string> tenants;
  for (const auto& [tenant, time_ms] : next.changes.repriced_ms) {
    if (time_ms > last.changes.last_ms) tenants.push_back(tenant);
  }
  return tenants;
}

const std::string kSmall = "where = {model = 'small'}\n";
const std::string kLarge = "where = {model = 'large'}\n";
const std::string kListed = price("a", "2", kSmall);

TEST(PriceList, AChangeThatCannotTakeCreditRepricesNobody) {
  const std::vector<std::string> changed{kListed,
                                         price("a", "1", kSmall),
                                         kListed + price("a", "9", kLarge),
                                         kListed + price("b", "9"),
                                         kListed + price("b", "9", kSmall + "from = 2025-07-01"),
                                         price("a", "2", kSmall + "until = 2025-07-01"),
                                         kListed + price("b", "1", kSmall + "from = 2025-01-01"),
                                         kListed + price("b", "9", "tenant = 'acme'\nfrom = 2025-07-01")};
  for (const std::string& after : changed)
    EXPECT_THAT(repriced(selling(kListed), selling(after)), IsEmpty()) << after;
}

TEST(PriceList, AChangeThatCanTakeCreditRepricesAll) {
  const std::string package =
      "[[price]]\nmeter = 'out'\nversion = 'p'\nmodel = 'package'\npackage_size = 5\npackage_price = '1'\n";
  const std::string peak = "aggregation = 'max'\n";
  const std::vector<std::pair<std::string, std::string>> changes{
      {kListed, price("a", "3", kSmall)},
      {kListed, ""},
      {kListed, kListed + price("b", "3", kSmall + "from = 2025-01-01")},
      {kListed, kListed + package + kLarge},
      {price("a", "2", "free_units = 5"), price("a", "2")},
      {price("a", "2"), price("a", "2") + price("a", "3", kLarge)},
      {"free = true\n", kListed},
      {peak + kListed, peak + kListed + price("b", "9", kSmall + "from = 2025-06-20")}};
  for (const auto& [before, after] : changes)
    EXPECT_THAT(repriced(selling(before), selling(after)), ElementsAre("")) << before << "to\n" << after;
  EXPECT_THAT(repriced(selling(kListed), selling(kListed, "time_zone = 'Asia/Tokyo'")), ElementsAre(""));
}

TEST(PriceList, ATenantsOwnTermsRepriceOnlyThatTenant) {
  for (const std::string& own : {price("b", "3", "tenant = 'acme'"),
                                 std::string("[[credit]]\ntenant = 'acme'\nname = 'w'\namount = '1'")}) {
    EXPECT_THAT(repriced(selling(kListed), selling(kListed + own)), ElementsAre("acme"));
    EXPECT_THAT(repriced(selling(kListed + own), selling(kListed)), ElementsAre("acme"));
  }
}

TEST(PriceList, ABudgetThatComesBackRepricesEveryone) {
  const PriceList first = next_price_list(selling(kListed), {}, kJune2025Ms);
  const PriceList without = next_price_list(parse("", "f.toml"), first, kJune2025Ms + 1000);
  EXPECT_TRUE(without.changes == first.changes);
  const PriceList again = next_price_list(selling(kListed), without, kJune2025Ms + 2000);
  EXPECT_EQ(again.changes.last_repricing_ms("acme"), kJune2025Ms + 2000);
}

TEST(PriceList, OfTheBillingHostLeavesAHostItsMetersQuotaAndMustBeInItsCurrency) {
  const std::string fleet =
      "[[quota]]\nname = 'q/*'\nlimit = 1\n[fleet]\nhost = 'b'\n"
      "endpoints = ['http://127.0.0.1:1']\nbilling = [{host = 'a', url = 'http://127.0.0.1:2', token_file = "
      "'/t'}]";
  const PriceList list = next_price_list(selling(kListed), {}, kJune2025Ms);
  const Config taken = with_terms(selling("quota = 'q/{tenant}'\nfree = true\n" + fleet), {}, list);
  const billing::Meter& meter = taken.metering.catalog->meters.at("out");
  EXPECT_EQ(meter.quota, "q/{tenant}");
  EXPECT_FALSE(meter.free);
  EXPECT_TRUE(meter.prices == selling(kListed).metering.catalog->meters.at("out").prices);
  EXPECT_TRUE(taken.metering.price_changes == list.changes);
  const FleetPlans plans{{"p", {1, {"name = 'p'"}}}};
  EXPECT_FALSE(with_terms(selling(fleet), plans, list).metering.lacks_fleet_prices);
  EXPECT_TRUE(with_terms(selling(fleet, "currency = 'EUR'"), plans, list).metering.lacks_fleet_prices);
}

}  // namespace
}  // namespace allot::config::price_list
