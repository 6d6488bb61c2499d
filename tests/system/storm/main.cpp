#include "tests/system/storm/audit.hpp"
#include "tests/system/storm/director.hpp"
#include "tests/system/storm/keeper.hpp"

#include <fmt/core.h>
#include <getopt.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <charconv>
#include <csignal>
#include <cstring>

namespace allot::storm {
namespace {

constexpr const char* kUsage = R"(Usage: allot_storm [OPTIONS]

Kills and pauses real clients and daemons under load, then checks the clients' own tallies against the counters
and the ledger. Exits with 1 if they disagree, and keeps the ledger.

  --client-kills N   at least this many (default 10000)
  --daemon-kills N   this many, spread among them (default 100)
  --seed N           for the choice of operations and faults; their timing is the machine's
  --cheat            also commit one unit that nobody tallies, to show that the check can fail
)";

struct Options {
  std::uint64_t client_kills = 10'000;
  std::uint64_t daemon_kills = 100;
  std::uint64_t seed = std::random_device()();
  bool cheats = false;
};

Options parse_options(int argc, char** argv) {
  constexpr std::array<option, 6> kFlags{{{"client-kills", required_argument, nullptr, 'c'},
                                          {"daemon-kills", required_argument, nullptr, 'd'},
                                          {"seed", required_argument, nullptr, 's'},
                                          {"cheat", no_argument, nullptr, 'x'},
                                          {"help", no_argument, nullptr, 'h'}}};
  Options options;
  const auto number_into = [](std::uint64_t& value) {
    const char* const end = optarg + std::strlen(optarg);
    const auto [stop, error] = std::from_chars(optarg, end, value);
    return error == std::errc() && stop == end;
  };
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", kFlags.data(), nullptr)) != -1 || optind < argc;) {
    options.cheats |= flag == 'x';
    if (flag == 'x' || (flag == 'c' && number_into(options.client_kills)) ||
        (flag == 'd' && number_into(options.daemon_kills)) || (flag == 's' && number_into(options.seed)))
      continue;
    std::fputs(kUsage, flag == 'h' ? stdout : stderr);
    std::exit(flag == 'h' ? 0 : 2);
  }
  return options;
}

void rage(Board& board, Director& director, const Options& options) {
  const Record& record = director.record();
  while (board.faults == 0 &&
         (board.client_kills < options.client_kills || record.kills < options.daemon_kills)) {
    director.meddle();
    if (record.kills == options.daemon_kills ||
        record.kills * options.client_kills > board.client_kills * options.daemon_kills)
      continue;
    director.kill_and_restart();
    if (record.kills % 100 == 0)
      fmt::print(stderr, "{} daemons and {} clients killed\n", record.kills, board.client_kills.load());
  }
}

void await_keepers(Board& board, const std::vector<pid_t>& keepers) {
  board.is_over = true;
  for (const pid_t keeper : keepers) {
    int status = 0;
    if (!harness::eventually([&] { return waitpid(keeper, &status, WNOHANG) == keeper; }) || status != 0)
      throw std::runtime_error("a client could not settle an operation that was in doubt");
  }
}

std::string spread(std::vector<double> samples_ms) {
  if (samples_ms.empty()) return "not measured";
  std::ranges::sort(samples_ms);
  return fmt::format("median {:.0f} ms, worst {:.0f} ms, of {}", samples_ms[samples_ms.size() / 2],
                     samples_ms.back(), samples_ms.size());
}

void report(const Board& board, const Record& record, const std::map<std::string, std::uint64_t>& events) {
  std::uint64_t doubts = 0;
  std::uint64_t refusals = 0;
  for (const Seat& seat : board.seats) {
    doubts += seat.doubts_resolved;
    refusals += seat.refusals;
  }
  fmt::print("clients   {} killed ({} at work, the rest attaching), {} paused\n", board.client_kills.load(),
             board.client_kills_at_work.load(), board.client_pauses.load());
  fmt::print("          {} operations taken over part-way, {} in doubt and repeated, {} refusals\n",
             record.takeovers, doubts, refusals);
  fmt::print(
      "daemons   {} killed, {} more while starting, {} paused, {} stopped, {} reloads, {} limit overrides\n",
      record.kills, record.kills_while_starting, record.pauses, record.clean_restarts, record.reloads,
      board.valve_turns.load());
  fmt::print("tables    had grown before {} of the kills\n", record.growths);
  fmt::print("start     {}\nexact     {}, counted from ready\n", spread(record.start_ms),
             spread(record.ready_to_exact_ms));
  fmt::print("jobs      at most {} of {} seen held at once\n", board.most_jobs_witnessed.load(), kJobsAtOnce);
  for (const char* label = "ledger"; const auto& [kind, count] : events)
    fmt::print("{:10}{} {}\n", std::exchange(label, ""), count, kind);
}

void run_storm(Board& board, Director& director, const Options& options) {
  const auto began = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - began);
  };
  std::vector<pid_t> keepers(board.seats.size());
  for (unsigned seat = 0; seat < keepers.size(); ++seat)
    keepers[seat] = start_keeper(board, seat, director.daemon().socket(), options.seed + 1 + seat);
  if (options.cheats) director.daemon().ask({"consume", name_of(pool_ax), "1"});
  rage(board, director, options);
  await_keepers(board, keepers);
  director.finish();
  report(board, director.record(), audit_ledger(board, director.ledger_dir(), elapsed()));
  fmt::print("seconds   {:.1f}\n", std::chrono::duration<double>(elapsed()).count());
}

void keep_evidence(const harness::Daemon& daemon) {
  const harness::Path kept = daemon.folder().path().string() + "-failed";
  harness::write_file(daemon.folder().path() / "allotd.log", daemon.log());
  std::filesystem::rename(daemon.folder().path(), kept);
  fmt::print("The ledger and the last daemon's log are in {}\n", kept.native());
}

}  // namespace
}  // namespace allot::storm

int main(int argc, char** argv) try {
  using namespace allot::storm;
  const Options options = parse_options(argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  fmt::print("seed      {}\n", options.seed);
  Board& board =
      *new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board();
  Director director(board, options.seed);
  try {
    run_storm(board, director, options);
  } catch (const std::exception& error) {
    board.fault(error.what());
  }
  if (board.faults != 0 && !options.cheats) keep_evidence(director.daemon());
  fmt::print("faults    {}\n", board.faults.load());
  return board.faults == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "allot_storm: %s\n", error.what());
  return 1;
}
