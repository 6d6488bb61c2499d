// reserve, commit, progress, release, extend and show.
#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "cli/common/arguments.hpp"
#include "cli/common/commands.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

struct ReserveArgs {
  std::vector<std::string> pairs;
  std::vector<std::string> dimensions;
  std::string ttl = "30s";
  std::string wait = "0s";
  std::optional<std::string> key;
  bool again = false;
};

struct HoldArgs {
  std::string id;
  std::string quota;
  std::optional<std::string> key;
  std::vector<std::string> amounts;
  std::string ttl;
};

Json labelled(Json fields, const std::string& located) {
  fields["id"] = LabelledId{located, fields["id"]}.text();
  return fields;
}

int reserve_hold(CommandContext& context, const ReserveArgs& args) {
  const orders::Call request = call_in(context, args.pairs, args.dimensions);
  const ReserveOptions options{.ttl = checked_ttl(args.ttl),
                               .key = checked_key(args.key),
                               .wait = text::parse_duration(args.wait),
                               .reserve_again = args.again};
  const std::string located = context.locate(request.names, CommandContext::Intent::spend);
  const Client client = context.connect(located);
  Result<Hold> hold = request.reserve(client, options);
  if (!hold) context.refuse(hold.error(), request);
  hold->detach();
  orders::make_durable(client);
  const Json reply = labelled(orders::grant_fields(*hold), located);
  return context.report(
      reply, fmt::format("{}; {}", orders::hold_line(reply),
                         hold->replayed()
                             ? "an earlier request with this key made it"
                             : shown_amount(hold->available(), context.money_places(request.names.front())) +
                                   " left"));
}

Hold find_hold(const Client& client, const HoldArgs& args) {
  Result<Hold> hold = args.key ? client.find(client.quota(checked_name(args.quota)), checked_key(args.key))
                               : client.find(LabelledId::from(args.id).id);
  if (hold) return std::move(*hold);
  if (hold.status() == Status::invalid) {
    throw text::BadInput(text::quote(args.id) +
                         " is not a reservation id; use the one that `allot reserve` printed");
  }
  if (hold.status() != Status::unknown_reservation)
    throw Failure(orders::refusal_fields(hold.error(), {.names = {args.quota}}));
  throw Error(hold.status(), fmt::format("no reservation has the {} {}, or it ended too long ago",
                                         args.key ? "key" : "id", text::quote(args.key.value_or(args.id))));
}

std::string domain_of_hold(const CommandContext& context, const HoldArgs& args) {
  if (args.id.empty() == !args.key) throw text::BadInput("give either an ID, or --quota and --key");
  if (args.key) return context.locate({checked_name(args.quota)}, CommandContext::Intent::read);
  return LabelledId::from(args.id).domain;
}

int change_hold(const CommandContext& context, const HoldArgs& args,
                const std::function<Outcome(Hold&)>& change) {
  const std::string located = domain_of_hold(context, args);
  const Client client = context.connect(located);
  Hold hold = find_hold(client, args);
  const Outcome outcome = change(hold);
  const Json reply = orders::change_fields(hold, outcome, LabelledId{located}.text());
  if (!outcome) throw Failure(reply);
  orders::make_durable(client);
  return context.report(reply, orders::hold_line(reply));
}

template <Outcome (orders::Call::*Tell)(Hold&) const>
int tell_used(CommandContext& context, const HoldArgs& given) {
  HoldArgs args = given;
  // With a key there is no ID, so the first word is an amount too.
  if (args.key && !args.id.empty()) args.amounts.insert(args.amounts.begin(), std::exchange(args.id, {}));
  const orders::Call used = used_in(args.amounts);
  return change_hold(context, args, [&](Hold& hold) { return (used.*Tell)(hold); });
}

int release_hold(CommandContext& context, const HoldArgs& args) {
  return change_hold(context, args, [](Hold& hold) { return hold.release(); });
}

int extend_hold(CommandContext& context, const HoldArgs& args) {
  return change_hold(context, args, [ttl = checked_ttl(args.ttl)](Hold& hold) { return hold.extend(ttl); });
}

int show_hold(CommandContext& context, const HoldArgs& args) {
  const std::string located = domain_of_hold(context, args);
  const Json reply = labelled(orders::hold_fields(find_hold(context.connect(located), args)), located);
  return context.report(reply, orders::hold_line(reply));
}

Commands::Added<HoldArgs> naming_a_hold(Commands::Added<HoldArgs> command) {
  command.app.add_option("ID", command.args.id, "The id that reserve printed");
  auto* quota =
      command.app.add_option("--quota", command.args.quota, "In place of ID: the reserve's first quota");
  command.app.add_option("--key", command.args.key, "In place of ID: the reserve's key")->needs(quota);
  quota->needs("--key");
  return command;
}

}  // namespace

void add_hold_commands(Commands& commands) {
  auto reserve = commands.add("reserve", "Hold units on one or more quotas, all or nothing", reserve_hold);
  reserve.app
      .add_option("PAIRS", reserve.args.pairs,
                  "QUOTA AMOUNT [QUOTA AMOUNT]... A budget takes METER=N[,METER=N]...")
      ->required();
  reserve.app
      .add_option("--dimension", reserve.args.dimensions, "NAME=VALUE, of the usage; it may be repeated")
      ->allow_extra_args(false);
  reserve.app.add_option("--ttl", reserve.args.ttl, "When the hold expires by itself")->capture_default_str();
  reserve.app.add_option("--key", reserve.args.key, "A repeat with this key returns the first grant");
  reserve.app
      .add_flag("--again", reserve.args.again,
                "Reserve again if the key's reservation was released or has expired")
      ->needs("--key");
  reserve.app.add_option("--wait", reserve.args.wait, "How long to queue for room")->capture_default_str();
  reserve.app.footer("Example: allot reserve tokens/acme 4096 requests/acme 1 --ttl 1m --key req-17");

  auto commit = naming_a_hold(commands.add("commit", "Spend all or part of a hold; the rest goes back",
                                           tell_used<&orders::Call::commit>));
  commit.app.add_option(
      "AMOUNT", commit.args.amounts,
      "One for each quota of the reserve; by default all of it. For a budget, METER=N[,METER=N]...");

  auto progress = naming_a_hold(
      commands.add("progress", "Say how much of a hold is used so far; if it expires, that is committed",
                   tell_used<&orders::Call::progress>));
  progress.app.add_option("AMOUNT", progress.args.amounts, "As for commit");

  naming_a_hold(commands.add("release", "Give a hold back unspent", release_hold));

  auto extend = naming_a_hold(commands.add("extend", "Move a hold's deadline", extend_hold));
  extend.app.add_option("--ttl", extend.args.ttl, "The new deadline, from now")->required();

  naming_a_hold(commands.add("show", "Say whether a reservation is held, or how it ended", show_hold));
}

}  // namespace allot::cli
