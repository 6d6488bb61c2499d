// status, reload and domains.
#include "base/text/units.hpp"
#include "cli/common/commands.hpp"

#include <fmt/core.h>

#include <thread>

namespace allot::cli {
namespace {

struct StatusArgs {
  std::string wait = "0s";
};

int show_status(CommandContext& context, const StatusArgs& args) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + text::parse_duration(args.wait);
  for (;; std::this_thread::sleep_for(10ms)) {
    try {
      const Json reply = context.call({{"op", "status"}}, 5s);
      return context.report(reply, shown_fields(reply));
    } catch (const Error& error) {
      if (error.status() != Status::unavailable || std::chrono::steady_clock::now() >= deadline) throw;
    } catch (const Failure& failure) {
      if (failure.reply()["status"] == "forbidden" || std::chrono::steady_clock::now() >= deadline) throw;
    }
  }
}

int reload_config(CommandContext& context) {
  const Json reply = context.call({{"op", "reload"}});
  const Json overruled = reply.value("overruled", Json::array());
  std::string text = "The new config is in force.\n";
  if (!overruled.empty()) {
    text = "The new config is in force, except where the fleet's terms overrule it:\n\n" +
           TextTable({"quota", "this_host", "fleet"}).lines(overruled) +
           "\nMend the config, or run `allot fleet apply` to make this host's terms the fleet's.\n";
    const auto was_taken_out = [](const Json& row) { return row.at("this_host") == "no such plan"; };
    if (std::ranges::any_of(overruled, was_taken_out))
      text += "A plan that has left the config stays the fleet's until `allot fleet remove-plan`.\n";
  }
  if (!reply.value("compared_with_etcd", true))
    text += "It could not be compared with etcd, so `allot fleet status` may show other differences later.\n";
  return context.report(reply, text);
}

int list_domains(CommandContext& context) {
  Json rows = context.call({{"op", "domains"}}).at("rows");
  for (Json& row : rows) {
    if (context.json) break;
    // These are names, so their thousands are not grouped.
    for (const char* ids : {"users", "groups"}) {
      for (Json& id : row[ids]) id = id.dump();
    }
    for (Json& share : row["pools"]) share = Json(share["used"]);
  }
  return context.report_rows(rows, {"domain", "users", "groups", "quotas", "pools"},
                             "The config has no [[domain]].");
}

}  // namespace

void add_admin_commands(Commands& commands) {
  auto status = commands.add("status", "Show the daemon's health", show_status);
  status.app.add_option("--wait", status.args.wait, "How long to wait for it to be ready")
      ->capture_default_str();

  commands.add("reload", "Apply the config file again, whole or not at all", Commands::Action(reload_config));

  commands.add("domains", "Show the trust domains, and what each uses of the shared pools",
               Commands::Action(list_domains));

  add_limit_commands(commands);
  add_name_command(commands);
}

}  // namespace allot::cli
