// A prepaid tenant's calls against what the invoice makes of them.
#include "billing/pricing/lump_sums.hpp"

#include <gtest/gtest.h>

#include <random>

namespace allot::billing {
namespace {

constexpr int kPlaces = 6;

Price package(const Decimal& size, int price, int free_units = 0) {
  return {.model = Model::package,
          .tiers = {{.unit_price = price}},
          .package_size = size,
          .free_units = free_units};
}

const Price kFlat{.tiers = {{.unit_price = 1}}};

std::string spendable_of(int credit, const std::vector<PriceInUse>& prices) {
  return spendable(credit, prices, kPlaces).text();
}

TEST(LumpSums, OneIsWithheldOnlyWhereTheCreditCouldReachIt) {
  const Price fee{.model = Model::graduated, .tiers = {{100, 1}, {.unit_price = 1, .flat_fee = 50}}};
  EXPECT_EQ(spendable_of(40, {{&fee, 10}}), "40");
  EXPECT_EQ(spendable_of(120, {{&fee, 10}}), "90.999999");
  EXPECT_EQ(spendable_of(200, {{&fee, 10}}), "150");
  EXPECT_EQ(spendable_of(200, {{&fee, 101}}), "200");
}

TEST(LumpSums, APriceThatIsNotInUseWithholdsNothing) {
  const Price dear = package(10, 500);
  EXPECT_EQ(spendable_of(20, {{&dear, 0, true}, {&kFlat, 0, true}}), "20");
}

TEST(LumpSums, TheRestOfAPackageNeedsNoCreditIfNothingElseCouldBeBought) {
  const Price price = package(10, 30);
  EXPECT_EQ(spendable_of(0, {{&price, 1}}), "27");
  EXPECT_EQ(spendable_of(30, {{&price, 10}}), "30");
  EXPECT_EQ(spendable_of(40, {{&price, 0, true}}), "40");
  EXPECT_EQ(spendable_of(0, {{&price, 1}, {&kFlat, 0}}), "0");
}

class Drawn {
 public:
  explicit Drawn(unsigned seed) : random_(seed) {}

  int below(int bound) { return static_cast<int>(random_() % bound); }

  Price price() {
    const int free_units = below(3) == 0 ? below(8) : 0;
    const int kind = below(8);
    if (kind == 0) return kFlat;
    if (kind < 5) return package(Decimal(1 + below(20)) * Decimal::of("0.5"), 1 + below(20), free_units);
    Price tiered{.model = kind == 5 ? Model::volume : Model::graduated, .free_units = free_units};
    for (int top = 0, count = 1 + below(3); count-- > 0;) {
      top += 1 + below(8);
      tiered.tiers.push_back(
          {count == 0 ? std::nullopt : std::optional<Decimal>(top), below(4), below(2) * below(20)});
    }
    return tiered;
  }

 private:
  std::mt19937 random_;
};

Decimal charge_for(const PriceInUse& use, const Decimal& quantity) {
  const CallPrice call = prepaid_call_price(use);
  const Decimal times = call.fixed_every ? quantity.covering_count(*call.fixed_every) : 1;
  return (call.unit_price * quantity + call.fixed * times).shifted(kPlaces).ceiling().shifted(-kPlaces);
}

TEST(LumpSums, NoCallsBetweenTwoTrueUpsTakeTheInvoicePastTheCredit) {
  int granted = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    Drawn drawn(seed);
    std::vector<Price> prices(1 + drawn.below(3));
    for (Price& price : prices) price = drawn.price();
    std::vector<Decimal> used(prices.size());
    const auto invoice = [&] {
      Decimal sum;
      for (std::size_t index = 0; index < prices.size(); ++index)
        sum += total(rate(prices[index], used[index]));
      return sum;
    };
    const Decimal credit = drawn.below(120);
    for (int true_up = 0; true_up < 5; ++true_up) {
      std::vector<PriceInUse> uses;
      uses.reserve(prices.size());
      for (std::size_t index = 0; index < prices.size(); ++index)
        uses.push_back({&prices[index], used[index], used[index] == 0 && seed % 2 == 0});
      // A budget's limit is never below zero, so a call that is charged nothing is granted.
      Decimal left = std::max(spendable(credit - invoice(), uses, kPlaces), Decimal());
      for (int calls = drawn.below(30); calls > 0; --calls) {
        const int index = drawn.below(static_cast<int>(prices.size()));
        const Decimal quantity = 1 + drawn.below(2) * drawn.below(12);
        const Decimal charge = charge_for(uses[index], quantity);
        if (charge > left) continue;
        left += -charge;
        used[index] += quantity;
        ++granted;
        ASSERT_LE(invoice(), credit) << "seed " << seed;
      }
    }
  }
  EXPECT_GT(granted, 10'000);
}

}  // namespace
}  // namespace allot::billing
