// consume, free, query, list, holds and explain.
#include "base/text/units.hpp"
#include "cli/common/arguments.hpp"
#include "cli/common/commands.hpp"
#include "client/src/control.hpp"
#include "daemon/config/rules/domains.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

struct QuotaArgs {
  std::string quota;
  std::string amount;
  std::vector<std::string> dimensions;
  std::optional<std::string> key;
  std::string wait = "0s";
  std::string since = "24h";
};

int change_usage(const CommandContext& context, const QuotaArgs& args,
                 decltype(&orders::Call::consume) change) {
  const orders::Call call = call_in(context, {args.quota, args.amount}, args.dimensions);
  const std::string& name = call.names.front();
  const ReserveOptions options{.key = checked_key(args.key), .wait = text::parse_duration(args.wait)};
  const Client client = context.connect(context.locate({name}, CommandContext::Intent::spend));
  const Result<Balance> changed = (call.*change)(client, options);
  if (!changed) context.refuse(changed.error(), call);
  const Balance& balance = *changed;
  orders::make_durable(client);
  return context.report(
      orders::Json::parse(orders::balance_line(balance)),
      fmt::format("{} has {} left{}", shown(name),
                  shown_amount(balance.available, context.money_places(name)),
                  balance.replayed ? "; an earlier request with this key made the change" : ""));
}

int consume_quota(CommandContext& context, const QuotaArgs& args) {
  return change_usage(context, args, &orders::Call::consume);
}
int free_quota(CommandContext& context, const QuotaArgs& args) {
  return change_usage(context, args, &orders::Call::free);
}

int query_quota(CommandContext& context, const QuotaArgs& args) {
  const std::string name = checked_name(args.quota);
  const Client client =
      Client::connect(ConnectOptions{.socket = context.socket,
                                     .allow_stale = true,
                                     .domain = context.locate({name}, CommandContext::Intent::read)});
  const Result<Usage> usage = client.query(client.quota(name));
  if (!usage) throw Failure(orders::refusal_fields(usage.error(), {.names = {name}}));
  const Json reply = orders::usage_fields(name, *usage);
  Json row = reply;
  row["money_places"] = context.money_places(name);
  std::string lines =
      TextTable({"quota", "limit", "committed", "reserved", "available"}).lines(Json::array({row}));
  if (usage->resets_at) lines += fmt::format("Resets at {}.\n", shown(reply["resets_at"]));
  if (usage->queue_length != 0) lines += fmt::format("{} waiting.\n", usage->queue_length);
  if (usage->metered_as_of)
    lines += fmt::format("Usage events are counted up to {}.\n", shown(reply["metered_as_of"]));
  if (usage->stale) lines += fmt::format("Stale: the daemon was last alive at {}.\n", shown(reply["as_of"]));
  return context.report(reply, lines);
}

void show_budgets_as_money(Json& hold) {
  const Json budgets = hold.value("money_places", Json::object());
  for (const auto& [name, places] : budgets.items())
    hold["quotas"][name] = shown_amount(hold["quotas"].at(name), places);
}

// Returns whether there were any rows. They are marked with `domain`, unless that is empty.
bool print_pages(const CommandContext& context, Json request, const std::string& domain, TextTable& table) {
  if (!domain.empty()) request["domain"] = domain;
  for (bool any = false;;) {
    Json page = context.call(request);
    any = any || !page.at("rows").empty();
    for (Json& row : page["rows"]) {
      if (!domain.empty()) row["domain"] = domain;
      if (row.contains("id") && domain != config::kHostDomain)
        row["id"] = LabelledId{domain, row["id"]}.text();
      if (context.json) context.report(row, "");
      // A process id is a name, so its thousands are not grouped.
      if (row.contains("pid") && row["pid"].is_number()) row["pid"] = row["pid"].dump();
      if (row.contains("quotas")) show_budgets_as_money(row);
    }
    if (!context.json) fmt::print("{}", table.lines(page["rows"]));
    if (page["next"].is_null()) return any;
    request["after"] = page["next"];
  }
}

// An admin who names no domain is shown them all.
int print_listing(const CommandContext& context, const Json& request, std::vector<std::string> columns,
                  std::string_view when_empty) {
  std::vector<std::string> domains{""};
  const Json listed =
      context.domain.empty() ? control::call(context.socket, {{"op", "domains"}}) : Json::object();
  for (const Json& row : listed.value("rows", Json::array())) {
    domains.front() = config::kHostDomain;
    if (row.at("available")) domains.push_back(row.at("domain"));
  }
  if (!domains.front().empty()) columns.emplace_back("domain");
  TextTable table(std::move(columns));
  bool any = false;
  for (const std::string& domain : domains) any |= print_pages(context, request, domain, table);
  if (!any && !context.json) fmt::print(stderr, "{}\n", when_empty);
  return kExitDone;
}

int list_quotas(CommandContext& context, const QuotaArgs& args) {
  return print_listing(context, {{"op", "list"}, {"prefix", checked_prefix(args.quota)}},
                       {"quota", "limit", "committed", "reserved", "available"},
                       "No quotas. A template's quotas appear on first use.");
}

int list_holds(CommandContext& context, const QuotaArgs& args) {
  return print_listing(context, {{"op", "holds"}, {"quota", checked_name(args.quota)}},
                       {"id", "pid", "since", "expires_at", "quotas"}, "No holds.");
}

std::string level_lines(const Json& level) {
  const auto field = [&](const char* name) { return shown(level.value(name, Json())); };
  const auto figure = [&](const char* name) {
    return shown_amount(level.at(name), level.value("money_places", 0));
  };
  std::string lines =
      fmt::format("{}: {}\n  {} committed, {} reserved, {} available of {}\n", field("quota"), field("rule"),
                  figure("committed"), figure("reserved"), figure("available"), figure("limit"));
  if (level.contains("credit"))
    lines += fmt::format("  prepaid credit and included usage cover {} more\n", figure("credit"));
  for (const Json& origin : level.value("origins", Json::array())) {
    const std::string entry = origin.at("quota").is_null() ? "" : shown(origin["quota"]) + " at ";
    lines += fmt::format("  {} from {}{}\n", shown(origin.at("key")), entry, shown(origin.at("place")));
  }
  for (const Json& row : level.value("refused", Json::array())) {
    lines += fmt::format("  {} refused in the minute from {}: {}\n", shown(row.at("count")),
                         shown(row.at("minute")), shown(row.at("reason")));
  }
  return lines + fmt::format("  {}{}\n", field("verdict"),
                             level.at("reason").is_null() ? "" : ": " + field("reason"));
}

int explain_quota(CommandContext& context, const QuotaArgs& args) {
  const orders::Call call = call_in(context, {args.quota, args.amount}, args.dimensions);
  Json request{{"op", "explain"},
               {"quota", call.names.front()},
               {"amount", call.amounts.front()},
               {"since_ms", text::parse_duration(args.since).count()}};
  if (!call.usage.empty()) request.update({{"usage", call.usage}, {"dimensions", call.dimensions}});
  Json reply;
  try {
    reply = context.call(request);
  } catch (const Failure& failure) {
    reply = failure.reply();
    if (reply.value("levels", Json()).empty()) throw;
  }
  std::string lines;
  for (const Json& level : reply.at("levels")) lines += level_lines(level);
  if (!call.usage.empty()) {
    lines += fmt::format("The call would hold {}.\n",
                         shown_amount(reply.at("amount"), reply["levels"].back().value("money_places", 0)));
  }
  lines += reply["status"] == "ok" ? "A reserve would be granted."
                                   : fmt::format("A reserve would be refused by {}: {}.",
                                                 shown(reply["quota"]), shown(reply["status"]));
  return context.report(reply, lines);
}

Commands::Added<QuotaArgs> taking_an_amount(Commands::Added<QuotaArgs> command) {
  command.app.add_option("QUOTA", command.args.quota, "A name such as tokens/acme")->required();
  command.app.add_option("AMOUNT", command.args.amount, "Such as 1500 or 10GiB")->required();
  return command;
}

Commands::Added<QuotaArgs> taking_usage(Commands::Added<QuotaArgs> command) {
  command.app
      .add_option("--dimension", command.args.dimensions, "NAME=VALUE, where AMOUNT is METER=N[,METER=N]...")
      ->allow_extra_args(false);
  return taking_an_amount(command);
}

}  // namespace

void add_usage_commands(Commands& commands) {
  auto consume = taking_usage(commands.add("consume", "Spend units at once, with no hold", consume_quota));
  consume.app.add_option("--key", consume.args.key, "A repeat with this key spends nothing more");
  consume.app.add_option("--wait", consume.args.wait, "How long to queue for room")->capture_default_str();

  auto give_back = taking_an_amount(commands.add("free", "Give committed capacity back", free_quota));
  give_back.app.add_option("--key", give_back.args.key, "A repeat with this key frees nothing more");

  auto query = commands.add("query", "Show one quota's limit and usage", query_quota);
  query.app.add_option("QUOTA", query.args.quota, "A name such as tokens/acme")->required();

  auto list = commands.add("list", "Show every live quota", list_quotas);
  list.app.add_option("PREFIX", list.args.quota, "Only this name and those under it");

  auto holds = commands.add("holds", "Show who holds a quota's units, and since when", list_holds);
  holds.app.add_option("QUOTA", holds.args.quota, "A name such as tokens/acme")->required();

  auto explain = taking_usage(
      commands.add("explain", "Show each level's rule and past refusals, and which would refuse an amount",
                   explain_quota));
  explain.app.add_option("--since", explain.args.since, "How far back to show refusals, up to 7d")
      ->capture_default_str();
}

}  // namespace allot::cli
