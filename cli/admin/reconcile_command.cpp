#include "base/text/number.hpp"
#include "base/text/units.hpp"
#include "cli/common/commands.hpp"
#include "cli/common/progress.hpp"
#include "daemon/config/rules/scan.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

struct ReconcileArgs {
  std::string file;
  std::optional<std::string> as_of;
  bool apply = false;
  std::optional<std::string> actor;
  std::string reason;
};

Json read_scan(const std::string& file) {
  Json rows = Json::array();
  for (const config::ScanRow& row : config::read_scan(file))
    rows.push_back({{"quota", row.quota}, {"actual", row.actual}});
  return rows;
}

int reconcile_scan(CommandContext& context, const ReconcileArgs& args) {
  Json request{{"op", "reconcile"},
               {"rows", with_progress("Reading the scan", [&] { return read_scan(args.file); })},
               {"apply", args.apply},
               {"actor", args.actor.value_or(user_name())},
               {"reason", args.reason}};
  // `allot status` shows the position with its thousands grouped.
  if (args.as_of)
    request["as_of"] = text::parse_amount(text::plain_number(*args.as_of, text::DecimalMark::point));
  const Json reply = with_progress("Comparing with the ledger",
                                   [&] { return context.call(request, std::chrono::minutes(10)); });
  const Json& differences = reply.at("differences");
  context.report(
      reply,
      differences.empty()
          ? fmt::format("No differences; quotas checked: {}.", request["rows"].size())
          : TextTable({"quota", "booked", "actual", "difference", "applied", "obstacle"}).lines(differences));
  const auto applied = [](const Json& difference) { return difference.value("applied", false); };
  return std::all_of(differences.begin(), differences.end(), applied) ? kExitDone : kExitRefused;
}

}  // namespace

void add_reconcile_command(Commands& commands) {
  auto [app, args] =
      commands.add("reconcile", "Compare the ledger with what is really in use", reconcile_scan);
  app.add_option("FILE", args.file,
                 "CSV or JSON Lines with the columns quota and actual; - is standard input")
      ->required();
  auto* as_of =
      app.add_option("--as-of", args.as_of, "The position that `allot status` gave before the scan began");
  app.add_flag("--apply", args.apply, "Book each difference; doing so again changes nothing")->needs(as_of);
  app.add_option("--reason", args.reason, "Why, for the ledger");
  app.add_option("--actor", args.actor, "Who, for the ledger; by default your user name");
  app.footer("Quotas that FILE leaves out are left alone. Exits with 1 if any difference remains.");
}

}  // namespace allot::cli
