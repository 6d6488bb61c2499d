// That a metered quota counts what is billed, and in the right window.
#include "tests/system/metering/fixture.hpp"

#include <absl/time/clock.h>

#include <random>

namespace allot::harness {
namespace {

std::string with_windows(const std::string& window, const std::string& more = "") {
  return fmt::format(
      "quota = [{{name = 'tokens', limit = '1M'}}, {{name = 'tokens/*', limit = '1M', window = '{}'}}]\n"
      "{}quota = 'tokens/{{tenant}}'\n{}",
      window, kPriced, more);
}

std::string event_at(absl::Time time, const std::string& id, const std::string& quantity,
                     const char* tenant = "acme", const std::string& more_data = "") {
  std::string text = event(id, quantity.c_str(), tenant, more_data.c_str());
  return text.replace(text.find("2024-09-03"), 20,
                      absl::FormatTime(absl::RFC3339_full, time, absl::UTCTimeZone()));
}

std::int64_t committed(const Daemon& daemon, const char* quota = "tokens/acme") {
  return daemon.ask({"query", quota}).value("committed", -1);
}

TEST(QuotaUsage, InThePresentWindowIsWhatIsBilled) {
  absl::TimeZone zone;
  ASSERT_TRUE(absl::LoadTimeZone("America/New_York", &zone));
  for (unsigned seed = 0; seed < 3; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const absl::CivilMonth month = absl::ToCivilMonth(absl::Now(), zone);
    const absl::Time start = absl::FromCivil(month, zone);
    Daemon daemon(with_windows("month", "[[contract]]\ntenant = 'acme'\ntime_zone = 'America/New_York'"));
    std::int64_t quarters = 0;  // of a unit, in this month
    std::vector<std::string> events;
    for (int i = 0; i < 20; ++i) {
      const absl::Time time = std::array{absl::Now(), start, start - absl::Milliseconds(1),
                                         start - absl::Hours(9000)}[random() % 4];
      const int used = 8 + static_cast<int>(random() % 40);
      const int refunded = static_cast<int>(random() % 8);
      events.push_back(event_at(time, std::to_string(i), fmt::format("{}", used / 4.0)));
      events.push_back(event_at(absl::Now(), fmt::format("r{}", i), fmt::format("{}", -refunded / 4.0),
                                "acme", fmt::format(R"(,"corrects":"{}")", i)));
      if (time >= start) quarters += used - refunded;
    }
    std::ranges::shuffle(events, random);
    for (std::size_t next = 0; next < events.size(); next += 4) {
      ingest(daemon, events[next] + events[next + 1] + events[next + 2] + events[next + 3] +
                         events[random() % (next + 1)]);
      const unsigned used = random() % 20;
      const std::string hold = daemon.ask({"reserve", "tokens/acme", "10"})["id"];
      ASSERT_THAT(daemon.ask({"commit", hold, std::to_string(used)}), Has(R"({"exit": 0})"));
      quarters += 4 * used;
      if (random() % 4 != 0) continue;
      daemon.kill();
      daemon.start();
    }
    if (absl::ToCivilMonth(absl::Now(), zone) != month) continue;
    EXPECT_EQ(committed(daemon), quarters / 4);
    const Json billed = daemon.ask({"invoice", "show", "acme", absl::FormatCivilTime(month)});
    EXPECT_EQ(billed["lines"][0]["quantity"], fmt::format("{}", quarters / 4.0));
    EXPECT_THAT(daemon.ask({"query", "tokens/acme"}).value("resets_at", ""),
                testing::StartsWith(
                    absl::FormatTime("%Y-%m-%dT%H", absl::FromCivil(month + 1, zone), absl::UTCTimeZone())));
  }
}

TEST(QuotaUsage, AnEventFromAClockThatIsAheadWaitsForItsWindowThroughARestart) {
  Daemon daemon(with_windows("1h"));
  ingest(daemon, event_at(absl::Now() + absl::Hours(3), "a", "7"));
  EXPECT_EQ(committed(daemon), 0);
  EXPECT_EQ(committed(daemon, "tokens"), 7);

  daemon.write_config(with_windows("4s"));
  daemon.restart();
  ingest(daemon, event_at(absl::Now() + absl::Seconds(6), "b", "5"));
  daemon.restart();
  EXPECT_TRUE(eventually([&] { return committed(daemon) == 5; }));
  EXPECT_EQ(committed(daemon, "tokens"), 12);
}

TEST(QuotaUsage, AnEventThatFindsTheTableFullCountsOnceThereIsRoom) {
  const std::string config = with_windows("none", "[segment]\nmax_quotas = ");
  Daemon daemon(config + "2");
  ingest(daemon, event("a", "3", "first"));
  EXPECT_THAT(ingest(daemon, event("b", "7") + event("r", "-2", "acme", R"(,"corrects":"b")")),
              Has(R"({"accepted": 2})"));
  ASSERT_THAT(daemon.ask({"consume", "tokens/acme", "1"}), Has(R"({"status": "table_full"})"));
  daemon.write_config(config + "8");
  daemon.stop();
  daemon.lose_segment();
  daemon.start();
  EXPECT_TRUE(eventually([&] { return committed(daemon) == 5; }));
  daemon.restart();
  EXPECT_EQ(committed(daemon), 5);
  EXPECT_EQ(committed(daemon, "tokens"), 8);
}

TEST(QuotaUsage, FactsThatASalvageLostCountOnceWhenTheyAreSentAgain) {
  Daemon daemon(with_windows("none"));
  daemon.ask({"consume", "tokens/acme", "1000"});
  const std::string kept = event("kept", "100");
  const std::string lost = event("find-me", "20.5") + event("after", "3.5");
  ingest(daemon, kept);
  for (int salvages = 0; salvages < 2; ++salvages) {
    ingest(daemon, event("find-me", "20.5"));
    ingest(daemon, kept + lost);
    EXPECT_EQ(committed(daemon), 1124);
    daemon.stop();
    for (const auto& file : std::filesystem::directory_iterator(Path(daemon.data_dir()) / "ledger/facts")) {
      std::string bytes = is_regular_file(file) ? read_file(file) : "";
      if (const std::size_t at = bytes.find("find-me"); at != std::string::npos)
        write_file(file, bytes.replace(at, 1, "k"));
    }
    ASSERT_THAT(daemon.ask({"ledger", "salvage", "--facts", "--data-dir", daemon.data_dir()}),
                Has(R"({"exit": 0})"));
    daemon.start();
    EXPECT_EQ(committed(daemon), 1100);
    EXPECT_EQ(committed(daemon, "tokens"), 1100);
  }
}

TEST(Review, ACorrectionThatWaitsIsListedAndCanOnlyBeDiscarded) {
  Daemon daemon(kPriced);
  EXPECT_THAT(ingest(daemon, event("r", "-2", "acme", R"(,"corrects":"a")")),
              Has(R"({"accepted": 1, "exit": 0})"));
  const Json item = daemon.ask({"dead-letters", "list"});
  EXPECT_THAT(item, Has(R"({"state": "waiting", "awaits": "a"})"));
  EXPECT_TRUE(eventually([&] { return daemon.ask({"status"})["metering"]["waiting_corrections"] == 1; }));
  EXPECT_THAT(daemon.ask({"dead-letters", "retry", item["id"]}), Has(R"({"status": "invalid"})"));
  EXPECT_THAT(daemon.ask({"dead-letters", "discard", item["id"]}), Has(R"({"state": "discarded"})"));
  EXPECT_THAT(daemon.ask({"dead-letters", "retry", item["id"]}), Has(R"({"state": "waiting"})"));
  daemon.restart();
  ingest(daemon, event("a", "5"));
  EXPECT_THAT(invoice(daemon), Has(R"({"total": "21.00"})"));
}

}  // namespace
}  // namespace allot::harness
