// A gateway's load for some minutes, across a month's end. The daemon is killed again and again at the start
// and at the end, and has one long life in between, whose drift is measured.
#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "tests/system/soak/drift.hpp"
#include "tests/system/soak/totals.hpp"

namespace allot::soak {
namespace {

constexpr int kSpeed = 100;
constexpr int kKillsAtEachEnd = 3;
constexpr int kJumps = 6;
constexpr int kReloads = 20;
// A shorter run is still filling caches at its end.
constexpr absl::Duration kShortestToJudgeDrift = absl::Minutes(10);

struct Options {
  double minutes = 30;
  std::size_t tenants = 10'000;
  unsigned rate = 10'000;
  bool cheat = false;
};

void append(Faults& faults, const Faults& more) { faults.insert(faults.end(), more.begin(), more.end()); }

void kill_repeatedly(Domain& hosted, absl::Duration length, absl::Time until) {
  for (int left = kKillsAtEachEnd; left > 0; --left) {
    absl::SleepFor(length / kKillsAtEachEnd);
    hosted.kill_until(hosted.now() + (until - hosted.now()) / left);
  }
}

Faults live_long(Domain& hosted, Traffic& traffic, absl::Duration length, Drift& drift) {
  Faults faults;
  const absl::Time began = absl::Now();
  const absl::Time first_shown = hosted.now();
  absl::Time sampled = began;
  traffic.take_latencies();
  for (int jumps = 0, reloads = 0; absl::Now() < began + length; absl::SleepFor(absl::Milliseconds(20))) {
    const absl::Duration gone = absl::Now() - began;
    hosted.hurry_towards(first_shown + gone * kSpeed);
    if (gone > length * (reloads + 0.5) / kReloads) {
      hosted.reload();
      ++reloads;
    }
    if (gone > length * (jumps + 0.5) / kJumps) {
      const absl::Duration by = absl::Hours(24) * (++jumps % 2 == 1 ? 40 : -40);
      if (!hosted.jump(by, std::min(absl::Seconds(3), length / 40)))
        faults.emplace_back("it followed a jump");
    }
    if (absl::Now() >= sampled + absl::Seconds(1)) {
      drift.sample(hosted.daemon().process().pid(), traffic.take_latencies());
      sampled = absl::Now();
    }
  }
  return faults;
}

double megabytes_in(const harness::Path& folder) {
  std::uintmax_t bytes = 0;
  std::error_code gone;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, gone))
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  return static_cast<double>(bytes) / 1e6;
}

void report_disk(const harness::Path& data, std::uint64_t calls, absl::Duration shown) {
  const double ledger = megabytes_in(data / "ledger") + megabytes_in(data / "index");
  const double each = ledger * 1e6 / static_cast<double>(calls);
  fmt::print("{} calls in {:.0f} hours of the daemon's time.\n", calls, absl::ToDoubleHours(shown));
  fmt::print("The ledger and its index take {:.1f} bytes a call: {:.1f} GB a day at 10,000 calls a second.\n",
             each, each * 10'000 * 86'400 / 1e9);
  for (const auto& entry : std::filesystem::directory_iterator(data)) {
    fmt::print("  {:<24}{:>9.1f} MB\n", entry.path().filename().native(),
               entry.is_directory() ? megabytes_in(entry) : static_cast<double>(entry.file_size()) / 1e6);
  }
}

Faults soak(const Options& options) {
  const absl::Duration length = absl::Minutes(options.minutes);
  const absl::Duration life = length * 0.8;
  const absl::Time life_begins = kMonthEnd - std::min(life * kSpeed / 2, absl::Hours(24 * 10));
  const absl::Time start = life_begins - absl::Hours(24);
  Domain hosted(start);
  Traffic traffic(hosted, options.tenants, options.rate);
  Drift drift;
  kill_repeatedly(hosted, length * 0.1, life_begins);
  Faults faults = live_long(hosted, traffic, life, drift);
  kill_repeatedly(hosted, length * 0.1, std::max(hosted.now(), kMonthEnd + absl::Hours(25)));
  append(faults, traffic.stop());
  if (options.cheat) hosted.daemon().ask({"consume", "tokens/t0", "1"});
  const absl::Duration shown = hosted.now() - start;
  // A period closes once its tenant has been idle, and a reload rolls up the last commits.
  hosted.reload();
  hosted.kill_until(hosted.now() + absl::Hours(2));
  append(faults, check_ledger_state(hosted, traffic.used()));
  hosted.daemon().stop();
  append(faults, hosted.errors());
  const Faults drifted = drift.report();
  if (length >= kShortestToJudgeDrift) append(faults, drifted);
  report_disk(hosted.daemon().data_dir(), traffic.calls(), shown);
  return faults;
}

}  // namespace
}  // namespace allot::soak

int main(int argc, char** argv) try {
  allot::soak::Options options;
  CLI::App app("Runs a gateway's load on a real daemon across a month's end, and checks the books.");
  app.add_option("minutes", options.minutes, "How long it runs")->check(CLI::Range(0.01, 480.0));
  app.add_option("--tenants", options.tenants)->check(CLI::Range(1, 1'000'000));
  app.add_option("--rate", options.rate, "Calls a second")->check(CLI::Range(1, 1'000'000));
  app.add_flag("--cheat", options.cheat,
               "Commit a unit that nobody tallies, to show that the check can fail");
  CLI11_PARSE(app, argc, argv);
  std::signal(SIGPIPE, SIG_IGN);  // a kill can cut a request short
  const allot::soak::Faults faults = allot::soak::soak(options);
  for (const std::string& fault : faults) fmt::print("FAULT: {}\n", fault);
  if (faults.empty()) fmt::print("The counts are exact.\n");
  return faults.empty() ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print("FAULT: {}\n", error.what());
  return 1;
}
