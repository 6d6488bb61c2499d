// status, reload, domains and limit.
#include "client/cli/commands.hpp"
#include "ledger/text/units.hpp"

#include <fmt/core.h>

#include <thread>

namespace allot::cli {
namespace {

struct StatusArgs {
  std::string wait = "0s";
};

struct LimitArgs {
  std::string quota;
  std::string limit;
  std::optional<std::string> actor;
  std::string reason;
  std::optional<std::string> ttl;
};

int show_status(Context& context, const StatusArgs& args) {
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

int reload_config(Context& context) {
  const Json reply = context.call({{"op", "reload"}});
  return context.report(reply, "The new config is in force.\n" + shown_fields(reply));
}

int list_domains(Context& context) {
  Json rows = context.call({{"op", "domains"}}).at("rows");
  for (Json& row : rows) {
    if (context.json) context.report(row, "");
    // These are names, so their thousands are not grouped.
    for (const char* ids : {"users", "groups"}) {
      for (Json& id : row[ids]) id = id.dump();
    }
    for (Json& share : row["pools"]) share = Json(share["used"]);
  }
  if (context.json) return kExitDone;
  return context.report({}, rows.empty()
                                ? "The config has no [[domain]]."
                                : Table({"domain", "users", "groups", "quotas", "pools"}).lines(rows));
}

Json limit_request(const char* op, const LimitArgs& args) {
  return {{"op", op},
          {"quota", checked_name(args.quota)},
          {"actor", args.actor.value_or(user_name())},
          {"reason", args.reason}};
}

int set_limit(Context& context, const LimitArgs& args) {
  Json request = limit_request("limit_set", args);
  request["limit"] = text::parse_amount(args.limit);
  std::string line = fmt::format("The limit of {} is {}", shown(args.quota), shown(request["limit"]));
  if (args.ttl) {
    request["ttl_ms"] = text::parse_duration(*args.ttl).count();
    line += " for " + shown(*args.ttl);
  }
  return context.report(context.call(request), line + ".");
}

int unset_limit(Context& context, const LimitArgs& args) {
  return context.report(context.call(limit_request("limit_unset", args)),
                        fmt::format("{} has its configured limit.", shown(args.quota)));
}

Commands::Added<LimitArgs> overriding(Commands::Added<LimitArgs> command) {
  command.app.add_option("QUOTA", command.args.quota, "A name such as tokens/acme")->required();
  command.app.add_option("--reason", command.args.reason, "Why, for the ledger");
  command.app.add_option("--actor", command.args.actor, "Who, for the ledger; by default your user name");
  return command;
}

}  // namespace

void add_admin_commands(Commands& commands) {
  auto status = commands.add("status", "Show the daemon's health", show_status);
  status.app.add_option("--wait", status.args.wait, "How long to wait for it to be ready")
      ->capture_default_str();

  commands.add("reload", "Apply the config file again, whole or not at all", Commands::Action(reload_config));

  commands.add("domains", "Show the trust domains, and what each uses of the shared pools",
               Commands::Action(list_domains));

  Commands limit = commands.group("limit", "Override a quota's limit without editing the config");
  auto set = overriding(limit.add("set", "Set an override, which outlasts reloads and restarts", set_limit));
  set.app.add_option("LIMIT", set.args.limit, "Such as 2_000_000 or 20TiB")->required();
  set.app.add_option("--ttl", set.args.ttl, "When the override ends by itself; by default never");
  set.app.footer("Example: allot limit set tokens/acme 2M --ttl 7d --reason 'launch week'");
  overriding(limit.add("unset", "Go back to the configured limit", unset_limit));
}

}  // namespace allot::cli
