#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

class Replay : public testing::Test {
 protected:
  Json replay(const std::string& quota, std::string_view input, const Words& options = {}) {
    Words words{"replay", "-", "--quota", quota, "--amount", "in+out"};
    words.insert(words.end(), options.begin(), options.end());
    return daemon.ask(words, input);
  }

  Daemon daemon{R"(quota = [
    {name = "plain", limit = 100},
    {name = "charged", limit = 100, overrun = "charge"},
    {name = "wide", limit = "1T"},
  ])"};
};

TEST_F(Replay, SkipsRefusedRowsAndGoesOn) {
  EXPECT_THAT(replay("plain", "in,out\n50,10\n40,1\n0,0\n1EiB,0\n39,1\n"),
              Has(R"({"exit":0, "requests":5, "granted":3, "refused":2, "committed":100})"));
}

TEST_F(Replay, ReservesTheEstimateAndCommitsTheAmount) {
  EXPECT_THAT(replay("plain", "{\"in\":30,\"out\":1}\n{\"in\":30,\"out\":1}\n{\"in\":1,\"out\":1}\n",
                     {"--estimate", "50"}),
              Has(R"({"granted":2, "refused":1, "committed":62})"));
  EXPECT_THAT(daemon.ask({"query", "plain"}), Has(R"({"committed":62, "reserved":0})"));
}

TEST_F(Replay, AnAmountAboveItsEstimateIsCountedOrRefused) {
  const char* rows = "in,out\n60,0\n60,0\n";
  EXPECT_THAT(replay("plain", rows, {"--estimate", "10"}),
              Has(R"({"granted":1, "refused":1, "committed":60, "above_estimate":2})"));
  EXPECT_THAT(replay("charged", rows, {"--estimate", "10"}), Has(R"({"granted":2, "committed":120})"));
  EXPECT_THAT(daemon.verify(),
              Has(R"({"quotas":{"plain":{"committed":60, "reserved":0}, "charged":{"committed":120}}})"));
}

TEST_F(Replay, ProcessesTakeEachRowOnce) {
  std::string rows = "in,out\n";
  for (int i = 1; i <= 20'000; ++i) rows += std::to_string(i) + ",0\n";
  EXPECT_THAT(replay("wide", rows, {"--processes", "7"}), Has(R"({"granted":20000, "committed":200010000})"));
  daemon.kill();
  EXPECT_THAT(daemon.verify(), Has(R"({"quotas":{"wide":{"committed":200010000, "reserved":0}}})"));
}

TEST_F(Replay, ABrokenFileChangesNothing) {
  EXPECT_THAT(replay("plain", "in,out\n1,1\n2,x\n"), IsInvalid("standard input:3: column \"out\""));
  EXPECT_THAT(replay("plain", "in,out\n1,1\n15EiB,15EiB\n"), IsInvalid(":3: the sum overflows"));
  EXPECT_THAT(replay("plain", "in,output\n1,1\n"), IsInvalid(":1: no column \"out\""));
  EXPECT_THAT(replay("nowhere", "in,out\n1,1\n"), Has(R"({"status":"unknown_quota", "exit":1})"));
  EXPECT_THAT(daemon.verify(), Has(R"({"events":0})"));
}

}  // namespace
}  // namespace allot::harness
