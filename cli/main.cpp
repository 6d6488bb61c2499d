#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"
#include "cli/common/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace allot::cli {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kFooter =
    R"(Amounts are written 1500, 1_500, 5MB or 10GiB, and durations 250ms, 30s, 5m, 1h30m or 7d.
--json, --socket and --domain work with every command, anywhere before a `--`.
Exit codes: 0 done; 1 refused; 2 bad usage, config or input; 3 daemon unavailable, outcome unknown.)";

std::string command_name(const Words& words) {
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    if (words[i] == "--socket" || words[i] == "--domain") {
      ++i;
    } else if (!words[i].starts_with('-')) {
      return words[i];
    }
  }
  return {};
}

void declare(CLI::App& app, CommandContext& context, Commands::Action& chosen) {
  app.fallthrough()->footer(kFooter)->require_subcommand(0, 1)->group("Commands");
  app.get_formatter()->label("Positionals", "Arguments");
  app.set_version_flag("--version", "allot " ALLOT_VERSION);
  app.add_flag("--json")->description("Print one JSON object; for a listing, one a line");
  app.add_option("--socket", context.socket,
                 "The daemon's socket; by default $ALLOT_SOCKET, else allotd's default")
      ->type_name("PATH");
  app.add_option("--domain", context.domain,
                 "The trust domain, or `host`; by default $ALLOT_DOMAIN, else your own")
      ->type_name("NAME")
      ->envname("ALLOT_DOMAIN");
  Commands commands(app, chosen);
  // In the order of --help.
  for (const auto add :
       {add_hold_commands, add_usage_commands, add_run_command, add_replay_command, add_admin_commands,
        add_top_command, add_fleet_commands, add_reconcile_command, add_ledger_commands, add_tenant_commands,
        add_ingest_command, add_invoice_commands, add_review_commands, add_secret_commands, add_relay_command,
        add_manual_command, add_complete_command})
    add(commands);
}

[[noreturn]] void refuse_usage(const CLI::App& app, const std::string& name, const std::string& reason) {
  std::string path;
  for (const CLI::App* at = &app; !at->get_subcommands().empty();) {
    at = at->get_subcommands().front();
    path += " " + at->get_name();
  }
  if (!path.empty()) throw text::BadInput(fmt::format("{}; see `allot{} --help`", reason, path));
  throw text::BadInput(
      fmt::format("{}; see `allot --help`",
                  name.empty() ? "give a command" : "there is no command " + text::quote(name)));
}

int dispatch(CommandContext& context, const Words& words) {
  const std::string name = command_name(words);
  CLI::App app("Reserve, spend and inspect the quotas of an allotd on this host.", "allot");
  Commands::Action chosen;
  declare(app, context, chosen);
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuse_usage(app, name, error.what());
  }
  if (!chosen) refuse_usage(app, name, "it needs a command");
  // Every call to the daemon reads it there, and so does the job of `allot run`.
  if (!context.domain.empty()) setenv("ALLOT_DOMAIN", context.domain.c_str(), 1);
  return chosen(context);
}

int run_program(Words words) {
  CommandContext context;
  const auto dashes = std::ranges::find(words, "--");
  // Known before parsing, so that a usage error is JSON too.
  context.json = std::find(words.begin(), dashes, "--json") != dashes;
  const bool runs_job = command_name(words) == "run";
  if (runs_job && dashes != words.end()) {
    context.job.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  bool returned = false;
  const int code = context.guard([&] {
    const int result = dispatch(context, words);
    returned = true;
    return result;
  });
  if (std::fflush(stdout) != 0) {
    fmt::print(stderr, "allot: cannot write the output: {}\n", std::strerror(errno));
    return kExitUnavailable;
  }
  // The job's own exit codes must not be confused with ours.
  return runs_job && !returned ? kExitNeverStarted : code;
}

}  // namespace
}  // namespace allot::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to print a failure gets this far.
int main(int argc, char** argv) { return allot::cli::run_program({argv + 1, argv + argc}); }
