#pragma once

#include "tests/system/fleet/credit_fixture.hpp"

namespace allot::harness::credit {

inline constexpr const char* kCheaperFrom10 =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
    "tiers = [{up_to = 10, unit_price = '1'}, {unit_price = '0.2'}]\n";

// With a second meter, `in`, that has the same tiers.
inline std::string both_cheaper_from_10() {
  return std::string(kCheaperFrom10) + "[[meter]]\nname = 'in'\n" +
         absl::StrReplaceAll(kCheaperFrom10, {{"'out'", "'in'"}});
}

inline constexpr const char* kDearerFrom10 =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
    "tiers = [{up_to = 10, unit_price = '1'}, {unit_price = '2'}]\n";
inline constexpr const char* kPackagesOf10 =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'package'\npackage_size = 10\npackage_price = '10'\n";

class FleetTrueUps : public FleetCredit {
 protected:
  Daemon& start_at(const std::string& time, const std::string& config) {
    write_programs_at(programs_, "@" + time);
    Daemon& daemon = *with_clocks_.emplace_back(&start(config, programs_.path()));
    EXPECT_TRUE(shows(daemon, R"({"connected": true})"));
    return daemon;
  }

  Daemon& tiered_host(const std::string& name) {
    return start_at("2025-06-10 12:00:00", slow_config(name, kCheaperFrom10));
  }

  // `window` is in quotes.
  std::string with_window(const std::string& window, const std::string& name, const std::string& sold) const {
    return absl::StrReplaceAll(slow_config(name, sold), {{"'month'", window}});
  }

  static testing::AssertionResult has_spent(const Daemon& daemon, std::uint64_t dollars) {
    return lists(daemon, fmt::format(R"({{"quotas": [{{"spent": {}}}]}})", dollars * kDollar));
  }

  // Of the event that `event_on` gives.
  static void correct(const Daemon& daemon, int quantity) {
    const std::string correction = absl::StrReplaceAll(
        event_on("06-05", quantity), {{R"("id":"1")", R"("id":"2")"}, {"}}", R"(,"corrects":"1"}})"}});
    ASSERT_THAT(daemon.ask({"ingest", "-"}, correction), Has(R"({"accepted": 1})"));
  }

  static Json invoice(const Daemon& daemon) { return daemon.ask({"invoice", "show", "acme", "2025-06"}); }
  static testing::AssertionResult invoices(const Daemon& daemon, const std::string& total) {
    return comes_to([&] { return invoice(daemon); }, fmt::format(R"({{"total": "{}"}})", total));
  }
};

}  // namespace allot::harness::credit
