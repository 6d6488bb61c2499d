// dead-letters and conflicts.
#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"
#include "billing/facts/event.hpp"
#include "cli/common/commands.hpp"

#include <fmt/core.h>

#include <fstream>

namespace allot::cli {
namespace {

struct ReviewArgs {
  std::string kind;
  std::string action;
  std::string tenant;
  bool all = false;
  std::string id;
  std::string reason;
  std::string event_file;
};

std::string item_text(const Json& item) {
  std::string out = fmt::format("{}  {}  tenant {}, from {} at {}\n  {}\n  {}\n", shown(item["id"]),
                                shown(item["state"]), shown(item["tenant"]), shown(item["actor"]),
                                shown(item["at"]), shown(item["message"]), shown(item["event"]));
  for (const Json& step : item["history"]) {
    out += fmt::format("  {} {} by {}", shown(step["at"]), shown(step["action"]), shown(step["actor"]));
    for (const char* name : {"reason", "outcome"})
      out += step.value(name, "").empty() ? "" : "; " + shown(step[name]);
    out += '\n';
  }
  return out;
}

int list_items(CommandContext& context, const ReviewArgs& args) {
  const Json request{
      {"op", "set_aside_list"}, {"kind", args.kind}, {"tenant", args.tenant}, {"all", args.all}};
  bool any = false;
  context.each_page(request, [&](const Json& page) {
    any |= !page["items"].empty();
    for (const Json& item : page["items"]) context.report(item, item_text(item));
  });
  return any || context.json ? kExitDone : context.report({}, "None.");
}

std::string mended_event(const std::string& path) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::string event(billing::kMaxEventBytes + 1, '\0');
  event.resize(static_cast<std::size_t>(file.read(event.data(), std::ssize(event)).gcount()));
  if (!file.eof() || !text::is_utf8(event))
    throw text::BadInput("cannot read " + text::quote(path) + " as one event in UTF-8, of up to 64 KiB");
  return event;
}

int resolve_item(CommandContext& context, const ReviewArgs& args) {
  Json request{{"op", "set_aside_resolve"},
               {"kind", args.kind},
               {"id", args.id},
               {"action", args.action},
               {"reason", args.reason}};
  if (!args.event_file.empty()) request["event"] = mended_event(args.event_file);
  const Json item = context.call(request);
  return context.report(item, item_text(item));
}

void add_action(Commands& group, const std::string& kind, const std::string& action,
                const std::string& description) {
  auto [app, args] = group.add(action, description, resolve_item);
  args.kind = kind;
  args.action = action;
  app.add_option("ID", args.id, "As the list gives it")->required();
  app.add_option("--reason", args.reason, "Why, for the audit trail");
  if (action == "retry")
    app.add_option("--event", args.event_file, "Send this mended event in its place")->type_name("FILE");
}

Commands add_review_group(Commands& commands, const std::string& name, const std::string& kind,
                          const std::string& description) {
  Commands group = commands.group(name, description);
  auto [app, args] = group.add("list", "List those that are open, oldest first", list_items);
  args.kind = kind;
  app.add_option("TENANT", args.tenant, "By default, all");
  app.add_flag("--all", args.all, "The resolved ones too, with their audit trail");
  add_action(group, kind, "retry", "Send the event again");
  add_action(group, kind, "discard", "Leave it uncounted");
  return group;
}

}  // namespace

void add_review_commands(Commands& commands) {
  add_review_group(commands, "dead-letters", "dead_letter", "Review events that could not be counted");
  Commands conflicts = add_review_group(commands, "conflicts", "conflict",
                                        "Review events that reused an id with other content");
  add_action(conflicts, "conflict", "accept", "Correct the first event to this one's quantity");
}

}  // namespace allot::cli
