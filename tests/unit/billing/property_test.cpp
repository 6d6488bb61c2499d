// Seeded histories of prices, usage, corrections and closings, against a plain calculator.
#include "tests/unit/billing/fixture.hpp"
#include "tests/unit/billing/reference.hpp"

#include <random>

namespace allot::billing {
namespace {

using reference::kMonths;
using reference::kMonthStarts;

constexpr unsigned kSeeds = 40;

std::string period_of(int month_of_year) { return to_text(Period(2025, 1) + month_of_year); }
std::int64_t cents_in(const json& amount) {
  return (Decimal::of(amount.get<std::string>()) * 100).saturated_whole();
}

std::string terms_in_toml(const reference::Version& version) {
  const std::string common =
      fmt::format("model = '{}'\nfree_units = {}\n", version.model, version.free_units);
  if (version.model == "unit") return common + fmt::format("unit_price = '{}e-2'", version.first_cents);
  if (version.model == "package")
    return common +
           fmt::format("package_size = {}\npackage_price = '{}e-2'", version.size, version.first_cents);
  return common +
         fmt::format(
             "tiers = [{{up_to = {}, unit_price = '{}e-2'}}, {{unit_price = '{}e-2', flat_fee = '{}e-2'}}]",
             version.size, version.first_cents, version.second_cents, version.second_fee_cents);
}

std::string config_of(const reference::LedgerState& ledger_state) {
  std::string toml = kTokens + fmt::format("aggregation = '{}'\n", ledger_state.aggregation);
  if (ledger_state.aggregation == "unique_count") toml += "unique_by = 'user'\n";
  for (const reference::Version& version : ledger_state.versions) {
    toml += price(std::to_string(version.from_s), terms_in_toml(version),
                  to_text(absl::FromUnixSeconds(version.from_s)));
  }
  toml +=
      fmt::format("[[contract]]\ntenant = 'acme'\ndiscount_percent = {}\n", ledger_state.discount_percent);
  for (const reference::Grant& grant : ledger_state.grants) {
    toml += fmt::format(
        "[[credit]]\ntenant = 'acme'\nname = '{}'\namount = '{}e-2'\nfrom = '{}'\nthrough = '{}'\n",
        &grant - ledger_state.grants.data(), grant.cents, period_of(grant.first_month),
        period_of(grant.last_month));
  }
  return toml;
}

class BillingProperty : public BillingIn2025 {
 protected:
  int below(std::int64_t bound) { return static_cast<int>(random() % bound); }
  // In a few hours of each month, so that versions often begin among the facts of one hour.
  std::int64_t some_time() {
    const std::int64_t day = kMonthStarts[below(kMonths)] + 9 * reference::kDay * below(3);
    return day + 600LL * below(9);
  }

  void invent_prices(unsigned seed) {
    random.seed(seed);
    facts_path = fmt::format("/facts-{}", ++logs);
    ledger_state = {.aggregation = std::array{"sum", "sum", "count", "max", "unique_count"}[seed % 5]};
    std::set<std::int64_t> starts{0};
    for (int more = below(6); more > 0; --more) starts.insert(some_time());
    const int most = ledger_state.aggregation == "sum" ? 20 : 3;
    for (const std::int64_t from : starts) {
      ledger_state.versions.push_back({from, std::array{"unit", "graduated", "volume", "package"}[below(4)],
                                       below(most), 1 + below(most), below(500), below(500), below(500)});
    }
    if (below(2) == 0) ledger_state.discount_percent = below(60);
    for (int grants = below(3); grants > 0; --grants) {
      const int first = below(kMonths);
      ledger_state.grants.push_back({below(400LL * most), first, first + below(12)});
    }
  }

  void invent_usage() {
    const bool counts = ledger_state.aggregation.ends_with("count");
    events.clear();
    for (int i = 0; i < 24; ++i) {
      reference::Use use{some_time(), counts ? 1 : below(15), below(6)};
      const std::string id = std::to_string(i);
      events.push_back(usage_event(id, std::to_string(use.quantity),
                                   to_text(absl::FromUnixSeconds(use.time_s)),
                                   fmt::format(R"(,"user":{})", use.user)));
      for (int nth = 0; below(3) == 0; ++nth) {
        const std::int64_t corrected = counts ? 1 - use.quantity : below(15);
        events.push_back(
            correction(fmt::format("{}/{}", id, nth), id, std::to_string(corrected - use.quantity)));
        use.quantity = corrected;
      }
      ledger_state.uses.push_back(use);
    }
  }

  // Some at a time, with `between` after each batch.
  void deliver(const std::function<void()>& between = [] {}) {
    for (auto next = events.begin(); next != events.end(); between()) {
      const auto end = next + std::min<std::ptrdiff_t>(1 + below(5), events.end() - next);
      send({std::exchange(next, end), end});
    }
  }

  void expect_what_the_reference_owes() {
    reference::Owed billed;
    for (const reference::Grant& grant : ledger_state.grants) billed.left.push_back(grant.cents);
    for (const Period period : account().periods()) {
      const json document = invoice(to_text(period));
      billed.cents += cents_in(document["total"]);
      for (const json& line : document["lines"]) {
        if (line["kind"] == "credit")
          billed.left[std::stoi(line.value("credit", ""))] += cents_in(line["amount"]);
        adjustments += line["period"] != document["period"] && line["kind"] == "credit";
      }
    }
    const reference::Owed expected = reference::owed(ledger_state);
    EXPECT_EQ(billed.cents, expected.cents);
    EXPECT_EQ(billed.left, expected.left);
    for (const json& credit : invoice(period_of(kMonths + 3)).value("credits", json()))
      EXPECT_EQ(cents_in(credit["left"]), expected.left[std::stoi(credit.value("name", ""))]);
  }

  std::mt19937 random;
  reference::LedgerState ledger_state;
  Texts events;
  int logs = 0;
  int adjustments = 0;  // of credits
};

TEST_F(BillingProperty, ANewVersionWithTheSameTermsChangesNoTotalButForRounding) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    invent_prices(seed);
    invent_usage();
    ledger_state.discount_percent = 0;
    ledger_state.grants.clear();
    start(config_of(ledger_state));
    deliver();
    const std::int64_t before = reference::owed(ledger_state).cents;
    expect_what_the_reference_owes();

    const std::int64_t from = some_time() + 1;
    const auto later = std::ranges::upper_bound(ledger_state.versions, from, {}, &reference::Version::from_s);
    ledger_state.versions.insert(later, reference::Version(*std::prev(later)))->from_s = from;
    start(config_of(ledger_state));
    expect_what_the_reference_owes();
    const bool whole_cents = ledger_state.aggregation == "sum" || ledger_state.aggregation == "count";
    EXPECT_LE(std::abs(reference::owed(ledger_state).cents - before), whole_cents ? 0 : 1);
  }
}

TEST_F(BillingProperty, TheOrderInWhichEventsAndCorrectionsArriveChangesNothing) {
  std::size_t set_aside = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    invent_prices(seed);
    invent_usage();
    const Texts repeats(events.begin(), events.begin() + 8);
    events.insert(events.end(), repeats.begin(), repeats.end());
    std::ranges::shuffle(events, random);
    start(config_of(ledger_state));
    deliver([&] {
      if (below(8) == 0) start();
      if (seed % 2 == 0 && below(4) == 0) close(period_of(below(kMonths)));
    });
    expect_what_the_reference_owes();
    EXPECT_THAT(states_of_letters(), ElementsAre());
    set_aside += letters(true).size();
  }
  EXPECT_GT(set_aside, kSeeds);
}

TEST_F(BillingProperty, ClosingAtAnyMomentAndInAnyOrderChangesNeitherWhatIsPaidNorTheCreditLeft) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    invent_prices(seed);
    invent_usage();
    start(config_of(ledger_state));
    deliver([&] {
      if (below(2) == 0) {
        ASSERT_EQ(close(period_of(below(kMonths + 1))), "ok");
      }
    });
    expect_what_the_reference_owes();

    std::size_t explained = 0;
    for (const Period period : account().periods()) {
      ASSERT_EQ(close(to_text(period)), "ok");
      for (const json& line : invoice(to_text(period)).value("lines", json())) {
        if (!line.contains("facts")) continue;
        EXPECT_EQ(explained_ids(to_text(period), line["number"]).size(), line["facts"]);
        explained += line["facts"].get<std::size_t>();
      }
    }
    EXPECT_EQ(explained, events.size());
    expect_what_the_reference_owes();
  }
  EXPECT_GT(adjustments, 10);
}

}  // namespace
}  // namespace allot::billing
