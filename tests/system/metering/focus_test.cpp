// A real cloud bill, whose answer is known: 66 invoices, 451 lines, 20.79 USD.
#include "tests/system/metering/fixture.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <random>
#include <set>

namespace allot::harness {
namespace {

class Focus : public testing::Test {
 protected:
  void SetUp() override {
    const Path bill = ALLOT_SOURCE_DIR "/../shared/data/focus-aws-usage.csv";
    if (!exists(bill)) GTEST_SKIP() << bill << " is absent";
    rows = absl::StrSplit(read_file(bill), absl::ByAnyChar("\r\n"), absl::SkipEmpty());
    std::set<std::string> meters;
    for (std::size_t i = 1; i < rows.size(); ++i) {
      const Words cells = absl::StrSplit(rows[i], ',');
      tenants.insert(cells[1]);
      if (!meters.insert(cells[2]).second) continue;
      config += fmt::format(
          "[[meter]]\nname = '{0}'\nunit = '{1}'\n[[price]]\nmeter = '{0}'\nversion = 'list'\nunit_price = "
          "'{2}'\n",
          cells[2], cells[5], cells[6]);
    }
  }

  static Words ingest_words() {
    return {"ingest",      "-",
            "--time-zone", "UTC",
            "--map",       "id=Id,tenant=SubAccountId,meter=SkuPriceId",
            "--map",       "time=ChargePeriodStart,quantity=PricingQuantity,unit=PricingUnit"};
  }
  [[nodiscard]] std::string table() const { return absl::StrJoin(rows, "\n"); }

  // Closes each invoice, checks the known answer, and returns their lines.
  Json close_all(const Daemon& daemon) const {
    Json all;
    std::size_t lines = 0;
    int cents = 0;
    for (const std::string& tenant : tenants) {
      const Json closed = daemon.ask({"invoice", "close", tenant, "2024-09"});
      EXPECT_EQ(closed["state"], "final");
      lines += (all[tenant] = closed["lines"]).size();
      std::string total = closed["total"];
      cents += std::stoi(total.erase(total.size() - 3, 1));
    }
    EXPECT_EQ(std::tuple(all.size(), lines, cents), std::tuple(66, 451, 2079));
    return all;
  }

  Words rows;
  std::set<std::string> tenants;
  std::string config = "[billing]\nidle_after = '0s'\n";
};

TEST_F(Focus, TheInvoicesSurviveASecondIngestARebuildAShuffleAndKills) {
  Daemon daemon(config);
  EXPECT_THAT(daemon.ask(ingest_words(), table()), Has(R"({"exit": 0, "accepted": 941})"));
  EXPECT_THAT(daemon.ask(ingest_words(), table()), Has(R"({"exit": 0, "duplicate": 941})"));
  const Json first = close_all(daemon);
  daemon.stop();
  std::filesystem::remove_all(Path(daemon.data_dir()) / "billing");
  daemon.start();
  EXPECT_EQ(close_all(daemon), first);

  std::shuffle(rows.begin() + 1, rows.end(), std::mt19937(7));
  Daemon other(config);
  const Path facts = *std::filesystem::directory_iterator(Path(other.data_dir()) / "ledger/facts");
  for (const std::ptrdiff_t count : {200, 500, 800}) {
    const auto size = file_size(facts);
    Process sender(other.command(ingest_words()), absl::StrJoin(rows.begin(), rows.begin() + count, "\n"));
    while (file_size(facts) == size && sender.running()) {
    }
    other.kill();
    sender.wait();
    other.start();
  }
  const Json rest = other.ask(ingest_words(), table());
  EXPECT_GT(rest["duplicate"], 0);
  EXPECT_EQ(rest["accepted"].get<int>() + rest["duplicate"].get<int>(), 941);
  EXPECT_EQ(close_all(other), first);
  EXPECT_THAT(other.verify(), Has(R"({"facts": 941, "invoices": 66})"));
}

}  // namespace
}  // namespace allot::harness
