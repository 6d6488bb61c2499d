// golden/calculation-1 is a data directory that commit 88a325e wrote, with the invoices that it gave: two
// final ones, and an open one with an adjustment. Every release must go on from there.
#include "tests/system/metering/fixture.hpp"

#include <absl/strings/str_split.h>

namespace allot::harness {
namespace {

class Calculation1 : public testing::Test {
 protected:
  Calculation1() {
    daemon.stop();
    daemon.lose_segment();
    std::filesystem::remove_all(daemon.data_dir());
    std::filesystem::copy(golden / "data", daemon.data_dir(), std::filesystem::copy_options::recursive);
    const Words lines = absl::StrSplit(read_file(golden / "invoices.jsonl"), '\n', absl::SkipEmpty());
    for (const std::string& line : lines) released.push_back(Json::parse(line));
  }

  Json ask(const char* verb, const char* period) const {
    Json reply = daemon.ask({"invoice", verb, "acme", period});
    reply.erase("exit");
    return reply;
  }

  void use(const std::string& row) const {
    ASSERT_THAT(daemon.ask({"ingest", "-", "--set", "tenant=acme", "--set", "source=gw"},
                           "id,type,time,quantity,corrects\n" + row),
                Has(R"({"accepted": 1})"));
  }

  const Path golden = ALLOT_SOURCE_DIR "/tests/system/metering/golden/calculation-1";
  const std::string config = read_file(golden / "allot.toml");
  Daemon daemon{config};
  std::vector<Json> released;
};

TEST_F(Calculation1, FinalInvoicesAndTheirAdjustmentsStayAsTheyWereAndOpenUsageMovesOn) {
  daemon.start();
  EXPECT_EQ(ask("show", "2025-03"), released[0]);
  EXPECT_EQ(ask("show", "2025-04"), released[1]);
  const Json may = ask("close", "2025-05");
  EXPECT_THAT(may["lines"][2], Has(released[2]["lines"][2].dump()));
  // Version 1 gave May's free units twice, and billed 0.00 for its usage.
  EXPECT_THAT(may, Has(R"({"calculation_version": 2, "number": 1, "total": "151.45", "lines": [
      {"amount": "0.00"}, {"amount": "210.00"}, {"amount": "10.00", "calculation_version": 1},
      {"amount": "-22.00"}, {"kind": "credit", "amount": "-46.55"}]})"));

  // April's first version has 20 free units of its own left, and its seats are not shared out by time.
  use("later,tokens,2025-04-11T10:00:00Z,25,");
  use("fewer-seats,seats,2025-06-01T10:00:00Z,-1,seats-2");
  use("refund,tokens,2025-06-01T10:00:00Z,-10,may-1");
  EXPECT_THAT(ask("close", "2025-06"), Has(R"({"number": 2, "total": "-40.50", "lines": [
      {"period": "2025-04", "amount": "-20.00"}, {"period": "2025-04", "amount": "5.00"},
      {"period": "2025-05", "amount": "0.00"}, {"period": "2025-05", "amount": "-30.00"},
      {"period": "2025-05", "kind": "discount", "amount": "3.00"}, {"kind": "discount", "amount": "1.50"}]})"));
  EXPECT_THAT(daemon.verify(), Has(R"({"exit": 0, "invoices": 4})"));
  EXPECT_THAT(daemon.allot({"invoice", "explain", "acme", "2025-04"}).out, HasSubstr("3 x 20 = 60"));
}

TEST_F(Calculation1, AStartInAnotherCurrencyIsRefused) {
  daemon.write_config("[billing]\ncurrency = 'EUR'\n[[meter]]\nname = 'tokens'");
  EXPECT_THAT(daemon.launch().wait().err, HasSubstr("priced in USD"));
}

}  // namespace
}  // namespace allot::harness
