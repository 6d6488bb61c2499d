// limit set, unset and list.
#include "base/text/decimal.hpp"
#include "base/text/units.hpp"
#include "cli/common/commands.hpp"
#include "client/src/control.hpp"
#include "daemon/config/rules/domains.hpp"
#include "daemon/config/rules/rule.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

struct LimitArgs {
  std::string quota;
  std::string limit;
  std::optional<std::string> burst;
  std::optional<std::string> actor;
  std::string reason;
  std::optional<std::string> ttl;
};

Json limit_request(const char* op, const LimitArgs& args) {
  return {{"op", op},
          {"quota", checked_name(args.quota)},
          {"actor", args.actor.value_or(user_name())},
          {"reason", args.reason}};
}

int set_limit(CommandContext& context, const LimitArgs& args) {
  Json request = limit_request("limit_set", args);
  if (args.limit.find('/') != std::string::npos) {
    const std::uint64_t count = config::parse_rate(args.limit).count;
    request["rate"] = args.limit;
    request["limit"] = args.burst ? text::parse_amount(*args.burst) : count;
  } else if (args.burst) {
    throw text::BadInput("--burst goes with a rate such as 200/s; an amount alone sets a rate's burst");
  } else if (args.limit.find('.') != std::string::npos && Decimal::parse(args.limit)) {
    request["limit"] = args.limit;  // the daemon knows whether that is money
  } else {
    request["limit"] = text::parse_amount(args.limit);
  }
  if (args.ttl) request["ttl_ms"] = text::parse_duration(*args.ttl).count();
  const Json reply = context.call(request);
  const std::string line = reply.contains("rate")
                               ? fmt::format("The rate of {} is {}, with a burst of {}", shown(args.quota),
                                             shown(reply["rate"]), shown(reply["limit"]))
                               : fmt::format("The limit of {} is {}", shown(args.quota),
                                             shown_amount(reply["limit"], reply.value("money_places", 0)));
  return context.report(reply, line + (args.ttl ? " for " + shown(*args.ttl) : "") + ".");
}

int unset_limit(CommandContext& context, const LimitArgs& args) {
  return context.report(context.call(limit_request("limit_unset", args)),
                        fmt::format("{} has its configured limit.", shown(args.quota)));
}

// All of them for an admin who names none. Otherwise one that is empty, for the caller's own.
std::vector<std::string> domains_to_list(const CommandContext& context) {
  std::vector<std::string> domains{""};
  const Json listed =
      context.domain.empty() ? control::call(context.socket, {{"op", "domains"}}) : Json::object();
  for (const Json& row : listed.value("rows", Json::array())) {
    domains.front() = config::kHostDomain;
    if (row.at("available")) domains.push_back(row.at("domain"));
  }
  return domains;
}

int list_limits(CommandContext& context, const LimitArgs& args) {
  const std::string prefix = checked_prefix(args.quota);
  Json rows = Json::array();
  for (const std::string& domain : domains_to_list(context)) {
    Json request{{"op", "limit_list"}, {"prefix", prefix}, {"after", ""}};
    if (!domain.empty()) request["domain"] = domain;
    context.each_page(request, [&](Json& page) {
      for (Json& row : page.at("rows")) {
        if (!domain.empty()) row["domain"] = domain;
        rows.push_back(std::move(row));
      }
    });
  }
  std::vector<std::string> columns{"quota", "limit", "rate", "until", "in_force", "actor", "reason"};
  if (!rows.empty() && rows.front().contains("domain")) columns.emplace_back("domain");
  return context.report_rows(rows, std::move(columns), "No overrides.");
}

Commands::Added<LimitArgs> overriding(Commands::Added<LimitArgs> command) {
  command.app.add_option("QUOTA", command.args.quota, "A name such as tokens/acme")->required();
  command.app.add_option("--reason", command.args.reason, "Why, for the ledger");
  command.app.add_option("--actor", command.args.actor, "Who, for the ledger; by default your user name");
  return command;
}

}  // namespace

void add_limit_commands(Commands& commands) {
  Commands limit = commands.group("limit", "Override a quota's limit or rate without editing the config");
  auto set = overriding(limit.add("set", "Set an override, which outlasts reloads and restarts", set_limit));
  set.app
      .add_option("LIMIT", set.args.limit,
                  "Such as 2_000_000 or 20TiB, a rate such as 200/s, or a budget's money such as 500.00")
      ->required();
  set.app.add_option("--burst", set.args.burst,
                     "With a rate: the most that its bucket holds; by default its count");
  set.app.add_option("--ttl", set.args.ttl, "When it gives way to what it replaced; by default never");
  set.app.footer("Example: allot limit set tokens/acme 2M --ttl 7d --reason 'launch week'");
  overriding(limit.add("unset", "Go back to the configured limit", unset_limit));
  auto list = limit.add("list", "Show the overrides", list_limits);
  list.app.add_option("PREFIX", list.args.quota, "Only this name and those under it");
}

}  // namespace allot::cli
