#include <linux/magic.h>
#include <sys/vfs.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "bench/speed/report.hpp"
#include "bench/speed/workload.hpp"

int main(int argc, char** argv) try {
  using namespace allot::bench;
  setenv("TMPDIR", "/var/tmp", 0);
  struct statfs disk = {};
  require(statfs(std::getenv("TMPDIR"), &disk) == 0 && disk.f_type != TMPFS_MAGIC,
          "the ledger needs a real disk: set TMPDIR to a folder on one");

  // Runs alternate, so that a change in the machine's load falls on every case alike. The cases of scale take
  // a minute a round, so they are asked for by name. Later flags win.
  std::vector<std::string> defaults = {"--benchmark_repetitions=7", "--benchmark_filter=-scale",
                                       "--benchmark_enable_random_interleaving=true",
                                       "--benchmark_display_aggregates_only=true"};
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  auto count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  add_local_peers();
  add_redis_peer();
  add_allot_cases();
  add_scale_cases();
  Report report(std::filesystem::absolute(argv[0]).parent_path().parent_path() / "speed.svg");
  benchmark::RunSpecifiedBenchmarks(&report);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "allot_bench: %s\n", error.what());
  return 1;
}
