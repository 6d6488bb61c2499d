#include "base/text/units.hpp"
#include "cli/common/arguments.hpp"
#include "cli/common/commands.hpp"
#include "cli/common/progress.hpp"
#include "cli/quotas/descendants.hpp"
#include "cli/quotas/replay_rows.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace allot::cli {
namespace {

using ReplayClock = std::chrono::steady_clock;
constexpr unsigned kMaxReplayProcesses = 256;
constexpr std::size_t kRowsPerTurn = 256;
// Long enough for the daemon to restart.
constexpr std::chrono::seconds kReplayPatience{10};

struct ReplayArgs {
  std::string file;
  std::string quota;
  std::string columns;
  std::optional<std::string> estimate;
  unsigned processes = 1;
};

// One worker writes it, and the parent reads it.
struct alignas(64) Tally {
  std::atomic<std::uint64_t> granted, refused, committed, above_estimate;
  std::atomic<Status> outcome{Status::unavailable};
};
using Tallies = std::array<Tally, kMaxReplayProcesses>;

std::shared_ptr<Tallies> share_tallies() {
  void* memory = mmap(nullptr, sizeof(Tallies), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {new (memory) Tallies(), [](Tallies* tallies) { munmap(tallies, sizeof(Tallies)); }};
}

std::uint64_t total(const Tallies& tallies, std::atomic<std::uint64_t> Tally::* field) {
  std::uint64_t sum = 0;
  for (const Tally& tally : tallies) sum += tally.*field;
  return sum;
}

auto patiently(const auto& attempt) {
  const auto is_passing = [](Status status) {
    return status == Status::busy || status == Status::unavailable;
  };
  auto result = attempt();
  if (!is_passing(result.status())) return result;
  for (const auto end = ReplayClock::now() + kReplayPatience;
       is_passing(result.status()) && ReplayClock::now() < end;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    result = attempt();
  }
  return result;
}

struct Worker {
  Client client;
  Quota quota;
  std::optional<std::uint64_t> estimate;
  Tally& tally;

  [[nodiscard]] Status spend(std::uint64_t held, std::uint64_t amount) const {
    if (std::max(held, amount) > kMaxAmount) return Status::never_fits;
    Result<Hold> hold = patiently([&] { return client.reserve(quota, held); });
    return hold ? patiently([&] { return hold->commit(amount); }).status() : hold.status();
  }

  // `ok` also for a row that the quota refused.
  [[nodiscard]] Status replay_row(std::uint64_t amount) const {
    Status status = spend(estimate.value_or(amount), amount);
    if (amount > estimate.value_or(amount)) ++tally.above_estimate;
    // A quota that does not charge overruns is asked for the true amount, as a real caller would have to.
    if (status == Status::exceeds_hold) status = spend(amount, amount);
    if (status == Status::ok) {
      ++tally.granted;
      tally.committed += amount;
    } else if (status == Status::exhausted || status == Status::never_fits) {
      ++tally.refused;
    } else {
      return status;
    }
    return Status::ok;
  }

  [[nodiscard]] Status replay_share(const ReplayRows& rows, unsigned index, unsigned count) const {
    std::array<std::uint64_t, kRowsPerTurn> buffer{};
    for (std::uint64_t first = index * kRowsPerTurn; first < rows.size(); first += count * kRowsPerTurn) {
      for (const std::uint64_t amount : rows.read(first, buffer)) {
        if (const Status status = replay_row(amount); status != Status::ok) return status;
      }
    }
    return Status::ok;
  }
};

Status await_workers(const Tallies& tallies, unsigned count, std::uint64_t rows, Progress& progress) {
  while (reap_children()) {
    const std::uint64_t done = total(tallies, &Tally::granted) + total(tallies, &Tally::refused);
    progress.show(
        fmt::format("Replayed {} of {} rows", text::format_amount(done), text::format_amount(rows)));
    await_child_signal(std::chrono::milliseconds(100));
  }
  for (const Tally& tally : std::span(tallies).first(count)) {
    if (tally.outcome != Status::ok) return tally.outcome;
  }
  return Status::ok;
}

Json replay_file(const CommandContext& context, const ReplayArgs& args) {
  const std::string name = checked_name(args.quota);
  const auto estimate = args.estimate ? std::optional(text::parse_amount(*args.estimate)) : std::nullopt;
  Progress progress;
  const ReplayRows rows(args.file, args.columns, [&](std::uint64_t checked) {
    progress.show(fmt::format("Checked {} rows", text::format_amount(checked)));
  });
  const Client client = context.connect(context.locate({name}, CommandContext::Intent::spend));
  const Quota quota = client.quota(name);
  if (const Result<Usage> usage = client.query(quota); !usage)
    throw Failure(orders::refusal_fields(usage.error(), {.names = {name}}));

  const std::shared_ptr<Tallies> tallies = share_tallies();
  const auto start = ReplayClock::now();
  hold_child_signals();
  for (unsigned i = 0; i < args.processes; ++i) {
    start_child([&] {
      const Worker worker{client, quota, estimate, tallies->at(i)};
      const Status status = worker.replay_share(rows, i, args.processes);
      worker.tally.outcome = status == Status::unavailable || client.sync() ? status : Status::unavailable;
      return 0;
    });
  }
  const Status status = await_workers(*tallies, args.processes, rows.size(), progress);
  return {{"status", to_string(status)},
          {"requests", rows.size()},
          {"empty", rows.empty_rows()},
          {"granted", total(*tallies, &Tally::granted)},
          {"refused", total(*tallies, &Tally::refused)},
          {"committed", total(*tallies, &Tally::committed)},
          {"above_estimate", total(*tallies, &Tally::above_estimate)},
          {"seconds", std::chrono::duration<double>(ReplayClock::now() - start).count()}};
}

int replay_trace(CommandContext& context, const ReplayArgs& args) {
  Json reply = replay_file(context, args);
  std::string counts =
      fmt::format("{} requests: {} granted, {} refused, {} units committed", shown(reply["requests"]),
                  shown(reply["granted"]), shown(reply["refused"]), shown(reply["committed"]));
  if (reply["above_estimate"] != 0)
    counts += fmt::format(", {} above the estimate", shown(reply["above_estimate"]));
  if (reply["empty"] != 0) counts += fmt::format("; empty rows skipped: {}", shown(reply["empty"]));
  if (reply["status"] != "ok") {
    reply["message"] = "the replay stopped early. Of " + counts;
    throw Failure(reply);
  }
  const double seconds = reply["seconds"];
  const auto rate = static_cast<std::uint64_t>(reply["requests"].get<double>() / seconds);
  return context.report(reply, fmt::format("{}\n{:.3f} s until durable: {} requests a second", counts,
                                           seconds, text::format_amount(rate)));
}

}  // namespace

void add_replay_command(Commands& commands) {
  auto [app, args] =
      commands.add("replay", "Reserve and commit for each row of a request trace", replay_trace);
  app.add_option("FILE", args.file, "CSV or JSON Lines; - is standard input")->required();
  app.add_option("--quota", args.quota, "The quota to spend from")->required();
  app.add_option("--amount", args.columns, "COLUMN[+COLUMN]...: what each row commits")->required();
  app.add_option("--estimate", args.estimate, "What each row reserves; by default its amount");
  app.add_option("--processes", args.processes, "How many processes share the rows; one keeps their order")
      ->check(CLI::Range(1U, kMaxReplayProcesses))
      ->capture_default_str();
  app.footer(
      "Refused rows are skipped. A broken row is found first, and nothing is spent.\n"
      "Example: allot replay trace.csv --quota tokens/acme --amount ContextTokens+GeneratedTokens");
}

}  // namespace allot::cli
