// What a client, the log, the metrics and /readyz say of a full table or a clock that jumps.
#include "tests/system/monitor/fixture.hpp"

#include <absl/time/clock.h>

#include "tests/support/faketime.hpp"

namespace allot::harness {
namespace {

TEST(TrueCause, OneThreadTooManyIsNamedEverywhere) {
  const Daemon daemon(watched_config("[segment]\nmax_threads = 1\n"));
  const std::string url = address_of(daemon);
  ASSERT_EQ(fetch(url, "/readyz").status, 200);
  const Client client = connect_to(daemon);
  ASSERT_TRUE(spend(client, "tokens/a", 1));
  const Json refusal = daemon.ask({"consume", "tokens/a", "1"});
  EXPECT_THAT(refusal, Has(R"({"status":"table_full", "cause":"max_threads"})"));
  EXPECT_THAT(refusal.value("message", ""), HasSubstr("max_threads"));
  ASSERT_TRUE(eventually([&] { return fetch(url, "/readyz").status == 503; }));
  EXPECT_THAT(daemon.log(), HasSubstr("raise max_threads"));
  EXPECT_GT(scrape(url)["allot_thread_shortages_total"], 0);
}

TEST(TrueCause, EachOtherFullTableIsNamed) {
  const Daemon daemon(
      "quota = [{name = 'q/*', limit = 100000}]\nkeys = {capacity = 1}\n[segment]\nmax_holds = "
      "100\nmax_quotas = 8\n");
  const Client client = connect_to(daemon);
  const auto first_refusal = [](const std::function<Result<Hold>(const std::string&)>& reserve, bool keep) {
    for (int count = 0;; ++count) {
      Result<Hold> hold = reserve(std::to_string(count));
      if (!hold) return hold.error().cause;
      keep ? static_cast<void>(hold->detach()) : static_cast<void>(hold->commit());
    }
  };
  EXPECT_EQ(first_refusal([&](const auto& n) { return client.reserve(client.quota("q/" + n), 1); }, false),
            Cause::max_quotas);
  const Quota quota = client.quota("q/0");
  EXPECT_EQ(first_refusal([&](const auto& n) { return client.reserve(quota, 1, {.key = n}); }, false),
            Cause::max_keys);
  EXPECT_EQ(first_refusal([&](const auto&) { return client.reserve(quota, 1); }, true), Cause::max_holds);
  ASSERT_TRUE(client.sync());
  EXPECT_THAT(daemon.log(), AllOf(HasSubstr("raise max_quotas"), HasSubstr("raise capacity"),
                                  HasSubstr("raise max_holds")));
}

class ClockJump : public testing::Test {
 protected:
  Path programs_with_a_false_clock() {
    set_clock("+0");
    write_programs_with_faketime(
        programs_,
        fmt::format("FAKETIME_TIMESTAMP_FILE={}/clock FAKETIME_NO_CACHE=1", programs_.path().native()));
    return programs_.path();
  }
  void set_clock(const std::string& offset) const {
    std::filesystem::rename(programs_.write("draft", offset + "\n"), programs_.path() / "clock");
  }
  [[nodiscard]] bool resets_within_a_day() const {
    absl::Time end;
    const std::string text = daemon_.ask({"query", "daily/acme"}).at("resets_at");
    return absl::ParseTime(absl::RFC3339_full, text, &end, nullptr) && end <= absl::Now() + absl::Hours(24);
  }
  [[nodiscard]] bool logs(const char* words) const {
    return eventually([&] { return daemon_.log().find(words) != std::string::npos; });
  }
  void TearDown() override { daemon_.stop(); }  // libfaketime clears its shared memory at exit

  TempDir programs_;
  Daemon daemon_{R"(
quota = [{name = "daily/*", limit = 10, window = "day"}]
meter = [{name = "calls", unit = "call", quota = "daily/{tenant}"}]
price = [{meter = "calls", version = "1", unit_price = "1"}]
billing = {idle_after = "1ms"}
)",
                 programs_with_a_false_clock()};
};

TEST_F(ClockJump, ThatIsTakenBackTurnsNoWindowAndClosesNoPeriod) {
  const std::string month = absl::FormatTime("%Y-%m", absl::Now(), absl::UTCTimeZone());
  daemon_.ask({"consume", "daily/acme", "3"});
  set_clock("+40d");
  ASSERT_TRUE(logs("stepped 40d ahead")) << daemon_.log();
  EXPECT_NEAR(daemon_.ask({"status"}).value("clock_step_ms", 0.0), 40 * 86'400e3, 2000);
  daemon_.ask({"consume", "daily/acme", "4"});
  EXPECT_THAT(daemon_.ask({"invoice", "close", "acme", month}), Has(R"({"status":"not_ready"})"));
  set_clock("+0");
  ASSERT_TRUE(logs("clock is back"));
  EXPECT_TRUE(resets_within_a_day());
  EXPECT_THAT(daemon_.ask({"invoice", "show", "acme", month}), Has(R"({"total":"7.00"})"));
}

TEST_F(ClockJump, ThatADaemonStartedInLeavesNoWindowInTheFuture) {
  for (const bool restarts : {false, true}) {
    daemon_.ask({"consume", "daily/acme", "1"});
    daemon_.stop();
    set_clock("+40d");
    daemon_.start();
    daemon_.ask({"consume", "daily/acme", "1"});
    ASSERT_FALSE(resets_within_a_day());
    if (restarts) daemon_.stop();
    set_clock("+0");
    if (restarts) daemon_.start();
    EXPECT_TRUE(eventually([&] { return resets_within_a_day(); })) << daemon_.log();
  }
}

}  // namespace
}  // namespace allot::harness
