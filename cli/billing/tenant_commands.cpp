// tenant, credit and webhook.
#include "cli/common/commands.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

struct TenantArgs {
  const char* op = "";
  std::string tenant;
  std::optional<std::string> plan;
  std::optional<std::string> from;
  std::optional<std::string> time_zone;
  std::optional<std::int64_t> anchor_day;
  std::string amount;
  std::optional<std::string> key;
  std::optional<std::string> expires;
  std::optional<std::string> actor;
};

struct WebhookArgs {
  std::string id;
  std::string state;
};

Json change_request(const TenantArgs& args) {
  Json request{{"op", args.op}, {"tenant", args.tenant}, {"actor", args.actor.value_or(user_name())}};
  for (const auto& [name, value] : {std::pair("plan", args.plan),
                                    {"from", args.from},
                                    {"time_zone", args.time_zone},
                                    {"key", args.key},
                                    {"expires", args.expires}}) {
    if (value) request[name] = *value;
  }
  if (args.anchor_day) request["anchor_day"] = *args.anchor_day;
  return request;
}

std::string tenant_line(const Json& tenant) {
  const std::string credit =
      tenant.contains("overdrawn")
          ? fmt::format(", and overdrawn by {} {}", shown(tenant["overdrawn"]), shown(tenant["currency"]))
      : tenant["credit"].is_null()
          ? ""
          : fmt::format(", with {} {} of credit", shown(tenant["credit"]), shown(tenant["currency"]));
  std::string line =
      fmt::format("{} is {}, on {}{}.", shown(tenant["tenant"]), shown(tenant["state"]),
                  tenant["plan"].is_null() ? "no plan" : "the plan " + shown(tenant["plan"]), credit);
  if (const Json& next = tenant["next_plan"]; !next.is_null())
    line += fmt::format(" From {} it {}.", shown(next["from"]),
                        next["plan"].is_null() ? "has no service" : "is on the plan " + shown(next["plan"]));
  return line;
}

int change_tenant(CommandContext& context, const TenantArgs& args) {
  const Json reply = context.call(change_request(args));
  return context.report(reply, tenant_line(reply));
}

int add_credit(CommandContext& context, const TenantArgs& args) {
  Json request = change_request(args);
  request["amount"] = args.amount;
  const Json reply = context.call(request);
  std::string line = tenant_line(reply);
  if (reply["replayed"]) line += " An earlier request with this key added it.";
  if (reply["created"]) line += " The tenant had not been set up before this top-up.";
  if (reply.value("expired", false)) line += " The top-up has expired, so it pays only for earlier usage.";
  return context.report(reply, line);
}

int show_tenant(CommandContext& context, const TenantArgs& args) {
  const Json reply = context.call({{"op", "tenant_show"}, {"tenant", args.tenant}});
  std::string lines = tenant_line(reply) + fmt::format(" Its periods start on day {}, in {}.\n",
                                                       shown(reply["anchor_day"]), shown(reply["time_zone"]));
  lines += titled_table("Spending in " + shown(reply["period"]),
                        {"meter", "dimensions", "price_version", "quantity", "amount"},
                        reply.value("spending", Json()));
  if (reply.contains("included_left"))
    lines += fmt::format("Of the usage that its plan includes, {} is left.\n", shown(reply["included_left"]));
  lines += titled_table("Credit", {"name", "amount", "left", "expired", "expires_at"},
                        reply.value("credits", Json()));
  if (reply.contains("not_invoiced"))
    lines += fmt::format("Besides, {} has been spent from its budget and is on no invoice.\n",
                         shown(reply["not_invoiced"]));
  lines +=
      titled_table("History", {"time", "action", "plan", "from", "amount", "key", "actor"}, reply["history"]);
  return context.report(reply, lines);
}

int print_all(const CommandContext& context, Json request, const char* member, TextTable table,
              const char* if_none) {
  bool any = false;
  request["after"] = "";
  context.each_page(request, [&](const Json& page) {
    any |= !page.at(member).empty();
    if (!context.json) fmt::print("{}", table.lines(page[member]));
    for (const Json& row : context.json ? page[member] : Json::array()) context.report(row, "");
  });
  return any || context.json ? kExitDone : context.report({}, if_none);
}

int list_tenants(CommandContext& context) {
  return print_all(context, {{"op", "tenant_list"}}, "tenants",
                   TextTable({"tenant", "plan", "state", "credit", "overdrawn"}), "No tenants.");
}

int list_deliveries(CommandContext& context, const WebhookArgs& args) {
  return print_all(context, {{"op", "webhook_list"}, {"state", args.state}}, "deliveries",
                   TextTable({"id", "time", "type", "url", "state", "attempts", "result"}), "No deliveries.");
}

int resend_delivery(CommandContext& context, const WebhookArgs& args) {
  return context.report(context.call({{"op", "webhook_resend"}, {"id", args.id}, {"actor", user_name()}}),
                        "It will be sent again.");
}

Commands::Added<TenantArgs> changing_a_tenant(const char* op, Commands::Added<TenantArgs> command) {
  command.args.op = op;
  command.app.add_option("TENANT", command.args.tenant, "Such as acme")->required();
  command.app.add_option("--actor", command.args.actor, "Who, for the ledger; by default your user name");
  command.app.add_option("--key", command.args.key,
                         "Such as a payment's id; a repeat with it changes nothing");
  return command;
}

}  // namespace

void add_tenant_commands(Commands& commands) {
  Commands tenant = commands.group("tenant", "Set up customers and their plans");
  auto set = changing_a_tenant(
      "tenant_set", tenant.add("set", "Create a tenant, or change its plan or its calendar", change_tenant));
  set.app.add_option("--plan", set.args.plan, "The name of a [[plan]]");
  set.app.add_option("--from", set.args.from, "The plan's first day, such as 2025-06-17; by default today");
  set.app.add_option("--time-zone", set.args.time_zone, "Such as America/New_York");
  set.app.add_option("--anchor-day", set.args.anchor_day, "The day of the month on which its periods start");
  set.app.footer("Example: allot tenant set acme --plan pro --anchor-day 17");
  auto show = tenant.add("show", "Show a tenant's plan, spending, credit and history", show_tenant);
  show.app.add_option("TENANT", show.args.tenant, "Such as acme")->required();
  tenant.add("list", "Show each tenant's plan, state and credit", Commands::Action(list_tenants));
  changing_a_tenant(
      "tenant_suspend",
      tenant.add("suspend", "Refuse its calls until it is resumed; its fee goes on", change_tenant));
  changing_a_tenant("tenant_resume", tenant.add("resume", "Take its calls again", change_tenant));
  auto end =
      changing_a_tenant("tenant_end", tenant.add("end", "Refuse its calls, and stop its fee", change_tenant));
  end.app.add_option("--from", end.args.from, "Its first day without service; by default today");

  Commands credit = commands.group("credit", "Top up a tenant's credit");
  auto add = changing_a_tenant("credit_add", credit.add("add", "Add credit, once for each key", add_credit));
  add.app.add_option("AMOUNT", add.args.amount, "Money, such as 25.00")->required();
  add.app.get_option("--key")->required();
  add.app.add_option("--expires", add.args.expires, "The day at whose start what is left of it goes");
  add.app.footer("Example: allot credit add acme 25.00 --key payment-1742");

  Commands webhook = commands.group("webhook", "Look at what the webhooks were sent");
  auto list = webhook.add("list", "Show the deliveries, oldest first", list_deliveries);
  list.app.add_option("--state", list.args.state, "Only pending, delivered, failed or skipped");
  auto resend = webhook.add("resend", "Send a message again, with the same id", resend_delivery);
  resend.app.add_option("ID", resend.args.id, "As `allot webhook list` shows it")->required();
}

}  // namespace allot::cli
