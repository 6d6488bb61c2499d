#include <linux/magic.h>
#include <sys/vfs.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "bench/speed/case.hpp"
#include "bench/speed/report.hpp"

namespace allot::bench {
namespace {

Flags given_flags;
bool any_case_failed = false;

void print_help() {
  std::puts(
      "allot_bench [--size=FACTOR]   multiply the number of calls, quotas, holds and keys\n"
      "            [--fixed_tables]  size the tables in the config, for a build whose tables do not grow\n"
      "            [--programs=DIR]  where allotd and allot are; by default beside this program");
  benchmark::PrintDefaultHelp();
}

// Returns whether it is one of ours.
bool take_flag(std::string_view flag) {
  const std::string value(flag.substr(flag.find('=') + 1));
  if (flag == "--fixed_tables") {
    given_flags.fixed_tables = true;
  } else if (flag.starts_with("--programs=")) {
    given_flags.programs = value;
  } else if (flag.starts_with("--size=")) {
    char* end = nullptr;
    given_flags.size = std::strtod(value.c_str(), &end);
    require(*end == '\0' && given_flags.size >= 0.001 && given_flags.size <= 100,
            "--size takes a number from 0.001 to 100");
  } else {
    return false;
  }
  return true;
}

}  // namespace

const Flags& flags() { return given_flags; }

void add_case(const std::string& name, const std::function<Figures()>& run) {
  const auto record = [name, run](benchmark::State& state) {
    try {
      Figures figures = run();
      for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(figures["seconds"]);
      figures.erase("seconds");
      state.counters.insert(figures.begin(), figures.end());
    } catch (const std::exception& error) {
      // Google Benchmark would show only the median of the runs that succeeded.
      std::fprintf(stderr, "%s failed: %s\n", name.c_str(), error.what());
      any_case_failed = true;
      state.SkipWithError(error.what());
    }
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps it
  benchmark::RegisterBenchmark(name.c_str(), record)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

}  // namespace allot::bench

int main(int argc, char** argv) try {
  using namespace allot::bench;
  setenv("TMPDIR", "/var/tmp", 0);
  struct statfs disk = {};
  require(statfs(std::getenv("TMPDIR"), &disk) == 0 && disk.f_type != TMPFS_MAGIC,
          "the ledger needs a real disk: set TMPDIR to a folder on one");
  const std::filesystem::path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  given_flags.programs = folder;

  // Runs alternate, so that a change in the machine's load falls on every case alike. The cases of scale take
  // minutes, so they are asked for by name. Later flags win.
  std::vector<std::string> defaults = {"--benchmark_repetitions=5", "--benchmark_filter=-scale",
                                       "--benchmark_enable_random_interleaving=true",
                                       "--benchmark_display_aggregates_only=true"};
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  std::copy_if(argv + 1, argv + argc, std::back_inserter(arguments),
               [](char* flag) { return !take_flag(flag); });
  auto count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data(), print_help);
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  add_workload_cases();
  add_c_case();
  add_limit_cases();
  add_floor_cases();
  add_redis_cases();
  add_growth_cases();
  add_stall_cases();
  Report report(folder.parent_path() / "speed.svg");
  benchmark::RunSpecifiedBenchmarks(&report);
  return any_case_failed ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "allot_bench: %s\n", error.what());
  return 1;
}
