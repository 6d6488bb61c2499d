#include "tests/unit/billing/fixture.hpp"

#include <random>

namespace allot::billing {
namespace {

std::string cost(const std::string& terms, const char* quantity, int places = 2) {
  const auto catalog =
      config::parse(kTokens + "[[price]]\nmeter = 'tokens'\nversion = 'a'\n" + terms, "t").metering.catalog;
  return total(rate(catalog->meter("tokens")->prices.at("")[0], Decimal::of(quantity))).text(places);
}

TEST(Decimal, HasOneSpellingForEachValue) {
  for (const auto& [written, spelt] : std::vector<std::pair<const char*, const char*>>{
           {"1250", "1250"},
           {"012.500", "12.5"},
           {"-0.0", "0"},
           {"4e-7", "0.0000004"},
           {"1.5E+3", "1500"},
           {"+.5", "0.5"},
           {"9007199254740993", "9007199254740993"},
           {"-123456789012345678901234567890.000000000000000000000000000001",
            "-123456789012345678901234567890.000000000000000000000000000001"}}) {
    EXPECT_EQ(Decimal::parse(written).value().text(), spelt);
  }
}

TEST(Decimal, RefusesWhatIsNotANumberOrIsTooLong) {
  for (const char* text :
       {"", "NaN", "Inf", "-", ".", "1,5", "0x10", "1e", "1e30", "1e-31", "1e999999999", " 1", "1 ", "--1"}) {
    EXPECT_FALSE(Decimal::parse(text)) << text;
  }
}

TEST(Decimal, RoundsHalfAwayFromZero) {
  EXPECT_EQ(Decimal::of("0.125").text(2), "0.13");
  EXPECT_EQ(Decimal::of("-0.125").text(2), "-0.13");
  EXPECT_EQ(Decimal::of("0.12499999999999999999999").text(2), "0.12");
  EXPECT_EQ(Decimal::of("-0.004").text(2), "0.00");
  EXPECT_EQ(Decimal::of("2.5").text(0), "3");
  EXPECT_EQ(Decimal::of("-2.1").floor().text(), "-3");
}

TEST(Decimal, AgreesWithScaledIntegers) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const auto a = static_cast<std::int64_t>(random() % 2'000'000'000) - 1'000'000'000;
    const auto b = static_cast<std::int64_t>(random() % 2'000'000'000) - 1'000'000'000;
    const Decimal left = Decimal::of(fmt::format("{}e-19", a));
    const Decimal right = Decimal::of(fmt::format("{}e-22", b));
    EXPECT_EQ((left + right).text(), Decimal::of(fmt::format("{}e-22", a * 1000 + b)).text());
    EXPECT_EQ((left * right).text(), Decimal::of(fmt::format("{}e-41", a * b)).text());
    EXPECT_EQ(left < right, a * 1000 < b);
  }
}

TEST(Price, GraduatedChargesEachTierAtItsOwnRate) {
  const std::string terms = "model = 'graduated'\n" + kTiers;
  EXPECT_THAT((Texts{cost(terms, "0"), cost(terms, "5"), cost(terms, "5.5"), cost(terms, "6"),
                     cost(terms, "20"), cost(terms, "25")}),
              ElementsAre("0.00", "35.00", "38.25", "41.50", "127.50", "157.50"));
}

TEST(Price, VolumeChargesAllAtTheRateOfTheTierReached) {
  const std::string terms = "model = 'volume'\n" + kTiers;
  EXPECT_THAT(
      (Texts{cost(terms, "5"), cost(terms, "6"), cost(terms, "10"), cost(terms, "20"), cost(terms, "25")}),
      ElementsAre("35.00", "39.00", "65.00", "120.00", "150.00"));
}

TEST(Price, APartPackageIsAWholeOneAfterTheFreeUnits) {
  const std::string terms = "model = 'package'\npackage_size = 100\npackage_price = '5.00'\nfree_units = 100";
  EXPECT_THAT((Texts{cost(terms, "100"), cost(terms, "100.001"), cost(terms, "200"), cost(terms, "201")}),
              ElementsAre("0.00", "5.00", "5.00", "10.00"));
}

TEST(Price, AFlatFeeIsChargedOnlyForATierThatIsEntered) {
  const std::string terms =
      "model = 'graduated'\ntiers = [{up_to = 5, unit_price = 0}, {unit_price = 1, flat_fee = 10}]";
  EXPECT_THAT((Texts{cost(terms, "5"), cost(terms, "6")}), ElementsAre("0.00", "11.00"));
}

TEST_F(Billing, NeitherLargeAmountsNorTinyUnitPricesLoseADigit) {
  start("[billing]\ncurrency = 'VND'\n" + kAtOne);
  send({usage_event("a", "3000000000")});
  EXPECT_EQ(total(), "3000000000");
  EXPECT_EQ(cost("unit_price = '0.0000004'", "25000000001", 7), "10000.0000004");
}

TEST(BillingConfig, MistakesAreNamedWithTheirLine) {
  const std::string price = kTokens + "[[price]]\nmeter = 'tokens'\nversion = 'a'\n";
  for (const auto& [toml, message] : std::vector<std::pair<std::string, std::string>>{
           {price + "unit_price = 0.1", "t:7: write unit_price in quotes"},
           {price + "unit_price = '-1'", "not negative"},
           {price + kTiers, "needs model"},
           {price + "model = 'volume'\ntiers = [{up_to = 5, unit_price = 1}]", "the last has none"},
           {price + "model = 'volume'\ntiers = [{up_to = 5, unit_price = 1}, {up_to = 5, unit_price = 1}, "
                    "{unit_price = 1}]",
            "rise"},
           {price + "model = 'package'\npackage_size = 0\npackage_price = 1", "above 0"},
           {kAtOne + "[[price]]\nmeter = 'tokens'\nversion = 'b'\nunit_price = 2", "starts at the same time"},
           {"[[price]]\nmeter = 'x'\nversion = 'a'", "no [[meter]] named"},
           {kTokens + "quota = 'tokens'", "{tenant}"},
           {kTokens + "quota = 'q/{tenant}'", "t:4: quota \"q/{tenant}\" matches no [[quota]]"},
           {"quota = [{name = 'q', limit = 1}, {name = 'q/*/in', limit = 1}]\n" + kTokens +
                "quota = 'q/{tenant}/ni'",
            "matches no"},
           {"quota = [{name = 'q/*/*', limit = 1}]\n" + kTokens + "quota = 'q/{tenant}/{model}'",
            "t:5: \"{model}\" means nothing"},
           {kTokens + "aggregation = 'unique_count'", "go together"},
           {"[billing]\ntime_zone = 'Mars'", "not a time zone"},
           {"[http]\naddress = '192.0.2.1'", "in the clear"},
           {"[[principal]]\nname = 'p'\nscopes = ['read']\ntenants = ['a']\ntoken_sha256 = 'secret'",
            "64 hex digits"},
           {"[[principal]]\nname = 'p'\nscopes = ['read']\nusers = [7]", "needs tenants"}}) {
    EXPECT_THAT([&] { config::parse(toml, "t"); },
                testing::ThrowsMessage<config::ConfigError>(HasSubstr(message)))
        << toml;
  }
}

}  // namespace
}  // namespace allot::billing
