// fleet status, fleet apply, fleet remove-plan and fleet retire.
#include "cli/common/commands.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

// These walk every pool of the fleet.
constexpr std::chrono::minutes kFleetChangeTimeout(30);

struct FleetStatusArgs {
  std::string prefix;
};

struct FleetApplyArgs {
  bool dry_run = false;
};

struct FleetRemovePlanArgs {
  std::string plan;
};

struct FleetRetireArgs {
  std::string host;
};

Json shares_of(const Json& quotas) {
  Json rows = Json::array();
  for (const Json& quota : quotas) {
    for (const Json& share : quota.at("shares")) rows.emplace_back(share)["quota"] = quota.at("quota");
  }
  return rows;
}

int show_fleet(CommandContext& context, const FleetStatusArgs& args) {
  const Json reply = context.call(
      {{"op", "fleet_status"}, {"prefix", args.prefix.empty() ? "" : checked_name(args.prefix)}});
  std::string text = fmt::format("This host is {}, and is {}.\n", shown(reply.at("host")),
                                 reply.at("connected") ? "connected" : "cut off");
  if (!reply.at("problem").is_null()) text += shown(reply["problem"]) + "\n";
  if (!reply.value("compaction_problem", Json()).is_null()) text += shown(reply["compaction_problem"]) + "\n";
  if (reply.at("recovering"))
    text += "etcd has lost history. Nothing is lent while the hosts report again.\n";
  text += titled_table("Hosts", {"host", "live", "clock_skew_ms", "disagrees_on", "facts_sent_through"},
                       reply.at("hosts"));
  text +=
      titled_table("Quotas", {"quota", "terms", "lent", "spent", "debt", "resets_at"}, reply.at("quotas"));
  text += titled_table("Shares, as last reported",
                       {"quota", "borrower", "allowance", "spent", "in_use", "debt", "waiting", "retired"},
                       shares_of(reply.at("quotas")));
  text += titled_table("This host's allowances",
                       {"quota", "borrower", "allowance", "spent", "debt", "cut_off"}, reply.at("loans"));
  text += titled_table("Plans", {"plan", "terms", "problem"}, reply.value("plans", Json::array()));
  text += titled_table("Disagreements", {"quota", "this_host", "fleet"}, reply.at("disagreements"));
  text += titled_table("Facts", {"billing_host", "facts_unsent", "problem"}, reply.at("billing"));
  if (reply.value("truncated", false)) text += "\nThere are more quotas; name a prefix to see them.\n";
  return context.report(reply, text);
}

int apply_to_fleet(CommandContext& context, const FleetApplyArgs& args) {
  const Json reply = context.call({{"op", "fleet_apply"}, {"dry_run", args.dry_run}}, kFleetChangeTimeout);
  return context.report(
      reply, TextTable({"quota", "from", "to"}).lines(reply.at("changes")) +
                 fmt::format("Rules {0}: {1}. Pools {0}: {2}.", args.dry_run ? "to change" : "changed",
                             reply["changes"].size(), shown(reply.at("pools"))));
}

int remove_plan_from_fleet(CommandContext& context, const FleetRemovePlanArgs& args) {
  const Json reply = context.call({{"op", "fleet_remove_plan"}, {"plan", args.plan}}, kFleetChangeTimeout);
  return context.report(reply, fmt::format("The plan {} is removed. Take it out of each host's config, too.",
                                           shown(args.plan)));
}

int retire_from_fleet(CommandContext& context, const FleetRetireArgs& args) {
  const Json reply = context.call({{"op", "fleet_retire"}, {"host", args.host}}, kFleetChangeTimeout);
  return context.report(reply, fmt::format("{} is retired. Quotas that it had a share of: {}.",
                                           shown(args.host), shown(reply.at("quotas"))));
}

}  // namespace

void add_fleet_commands(Commands& commands) {
  Commands fleet = commands.group("fleet", "See and manage the quotas that hosts share through etcd");
  auto status = fleet.add("status", "Show hosts, allowances, usage and debt", show_fleet);
  status.app.add_option("PREFIX", status.args.prefix, "Only this quota and those under it");

  auto apply = fleet.add("apply", "Make this host's config the fleet's terms", apply_to_fleet);
  apply.app.add_flag("--dry-run", apply.args.dry_run, "Only show what would change");
  apply.app.footer("It applies the config that the daemon has, so run `allot reload` first.");

  auto remove = fleet.add("remove-plan", "Remove a plan that no tenant is on", remove_plan_from_fleet);
  remove.app.add_option("PLAN", remove.args.plan, "The plan's name")->required();
  remove.app.footer("Its terms still price the invoices of the tenants that had it.");

  auto retire = fleet.add("retire", "Write off a lost host, and free its name", retire_from_fleet);
  retire.app.add_option("HOST", retire.args.host, "A host whose lease has ended")->required();
  retire.app.footer(
      "Its allowances count as spent, its concurrency comes back, and invoices stop waiting for it.");
}

}  // namespace allot::cli
