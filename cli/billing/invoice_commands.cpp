// usage, invoice, and billing.
#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "cli/common/commands.hpp"
#include "cli/common/progress.hpp"

#include <fmt/core.h>

#include <cstring>
#include <fstream>

namespace allot::cli {
namespace {

constexpr std::chrono::minutes kInvoicePatience(30);

struct InvoiceArgs {
  std::string tenant;
  std::string period;
  std::string period_of_all;
  std::string by = "month";
  std::vector<std::string> group;
  std::string meter;
  std::optional<std::size_t> line;
  std::string format;
  std::string output;

  [[nodiscard]] Json ask(const CommandContext& context, const char* op, Json request = Json::object()) const {
    if (!text::is_utf8(tenant)) throw text::BadInput(text::quote(tenant) + " is not UTF-8");
    request.update({{"op", op}, {"tenant", tenant}});
    if (!period.empty()) request["period"] = period;
    return with_progress("Waiting for billing", [&] { return context.call(request, kInvoicePatience); });
  }
};

int show_metered_usage(CommandContext& context, const InvoiceArgs& args) {
  const Json reply =
      args.ask(context, "usage", {{"by", args.by}, {"group", args.group}, {"meter", args.meter}});
  std::vector<std::string> columns{"meter", "start", "quantity", "unit", "facts"};
  if (!args.group.empty()) columns.insert(columns.begin() + 2, "dimensions");
  const auto is_late = [](const Json& row) { return row.value("late_facts", 0) != 0; };
  if (std::any_of(reply["usage"].begin(), reply["usage"].end(), is_late))
    columns.insert(columns.end(), {"late_quantity", "late_facts"});
  return context.report(
      reply, fmt::format("Usage of {} in {} ({}), as of {}\n{}", shown(reply["tenant"]),
                         shown(reply["period"]), shown(reply["state"]), shown(reply["as_of"]),
                         reply["usage"].empty() ? "None." : TextTable(columns).lines(reply["usage"])));
}

int report_invoice(const CommandContext& context, const Json& invoice) {
  const std::string when = invoice["state"] == "final" ? "closed at " + shown(invoice["closed_at"])
                                                       : "watermark at " + shown(invoice["watermark"]);
  const Json number = invoice.value("number", Json());
  Json lines = invoice["lines"];
  for (Json& line : lines) {
    if (line.value("unpriced", false)) line["amount"] = "unpriced";
  }
  std::string out = fmt::format(
      "Invoice {}of {} for {}: {}, {}\n{}Total: {} {}\n", number.is_null() ? "" : number.dump() + " ",
      shown(invoice["tenant"]), shown(invoice["period"]), shown(invoice["state"]), when,
      TextTable({"number", "description", "price_version", "quantity", "unit", "amount"}).lines(lines),
      shown(invoice["total"]), shown(invoice["currency"]));
  for (const Json& credit : invoice.value("credits", Json::array())) {
    const Json expires = credit.value("expires_at", Json());
    out += fmt::format("Left of the credit {}{}: {}\n", shown(credit["name"]),
                       expires.is_null() ? "" : ", until " + shown(expires), shown(credit["left"]));
  }
  return context.report(invoice, out);
}

int show_invoice(CommandContext& context, const InvoiceArgs& args) {
  return report_invoice(context, args.ask(context, "invoice_show"));
}

// `visit` is given each page, and says how far that is.
void each_page(const CommandContext& context, const Json& request,
               const std::function<std::string(Json&)>& visit) {
  Progress progress;
  context.each_page(request, [&](Json& page) { progress.show(visit(page)); }, kInvoicePatience);
}

int close_all_invoices(const CommandContext& context, const std::string& period) {
  std::uint64_t closed = 0;
  std::uint64_t already_closed = 0;
  Json rest = Json::array();
  each_page(context, {{"op", "invoice_close_page"}, {"period", period}}, [&](Json& page) {
    closed += page["closed"].get<std::uint64_t>();
    already_closed += page["already_closed"].get<std::uint64_t>();
    for (Json& each : page["not_closed"]) rest.push_back(std::move(each));
    return fmt::format("Closed {} invoices, up to {}", text::format_amount(closed), shown(page["next"]));
  });
  const std::string summary = fmt::format(
      "{}{} closed, {} already closed, {} not closed", TextTable({"tenant", "status", "message"}).lines(rest),
      text::format_amount(closed), text::format_amount(already_closed), text::format_amount(rest.size()));
  return context.report({{"status", rest.empty() ? "ok" : "not_ready"},
                         {"period", period},
                         {"closed", closed},
                         {"already_closed", already_closed},
                         {"not_closed", rest}},
                        summary);
}

int close_invoice(CommandContext& context, const InvoiceArgs& args) {
  if (args.period_of_all.empty() ? args.period.empty() : !args.tenant.empty())
    throw text::BadInput("give a TENANT and a PERIOD, or --all PERIOD");
  if (!args.period_of_all.empty()) return close_all_invoices(context, args.period_of_all);
  return report_invoice(context, args.ask(context, "invoice_close"));
}

int list_invoices(CommandContext& context, const InvoiceArgs& args) {
  Json rows = Json::array();
  if (args.tenant.empty()) {
    Json request{{"op", "invoice_page"}};
    if (!args.period.empty()) request["period"] = args.period;
    each_page(context, request, [&](Json& page) {
      for (Json& row : page["invoices"]) rows.push_back(std::move(row));
      return fmt::format("Listed {} invoices", text::format_amount(rows.size()));
    });
  } else {
    rows = args.ask(context, "invoice_list")["invoices"];
  }
  std::vector<std::string> columns{"tenant", "period", "state", "total", "currency", "closed_at", "number"};
  if (std::any_of(rows.begin(), rows.end(), [](const Json& row) { return row.contains("unpriced"); }))
    columns.emplace_back("unpriced");
  return context.report_rows(rows, std::move(columns), "No invoices.");
}

int list_adjustments(CommandContext& context, const InvoiceArgs& args) {
  return context.report_rows(
      args.ask(context, "invoice_adjustments")["adjustments"],
      {"period", "meter", "facts", "quantity", "amount", "invoice", "state", "description"},
      "No adjustments.");
}

std::string line_heading(const Json& page) {
  const Json& line = page["line"];
  std::string out = fmt::format("Line {}: {}, {} {}\n", shown(line["number"]), shown(line["description"]),
                                shown(line["amount"]), shown(page["currency"]));
  for (const Json& sentence : page["explanation"]) out += "  " + shown(sentence) + '\n';
  return out;
}

void explain_line(const CommandContext& context, const InvoiceArgs& args, std::size_t number) {
  TextTable table({"fact", "time", "source", "id", "quantity", "corrects", "actor", "reason"});
  for (Json request{{"line", number}};;) {
    Json page = args.ask(context, "invoice_explain", request);
    if (context.json) {
      for (Json& fact : page["facts"]) {
        fact["line"] = number;
        context.report(std::move(fact), "");
      }
    } else {
      fmt::print("{}{}", request.contains("from") ? "" : line_heading(page), table.lines(page["facts"]));
    }
    if (page["next"].is_null()) return;
    request["from"] = page["next"];
  }
}

int explain_invoice(CommandContext& context, const InvoiceArgs& args) {
  if (args.line) {
    explain_line(context, args, *args.line);
    return kExitDone;
  }
  const Json invoice = args.ask(context, "invoice_show");
  for (const Json& line : invoice["lines"]) {
    if (line.contains("facts")) {
      explain_line(context, args, line["number"]);
    } else if (!context.json) {
      fmt::print("{}", line_heading(args.ask(context, "invoice_explain", {{"line", line["number"]}})));
    }
  }
  return kExitDone;
}

std::string export_format(const InvoiceArgs& args) {
  if (!args.format.empty()) return args.format;
  if (args.output.ends_with(".html")) return "html";
  return args.output.ends_with(".csv") ? "csv" : "json";
}

int export_invoice(CommandContext& context, const InvoiceArgs& args) {
  const Json reply = args.ask(context, "invoice_export", {{"format", export_format(args)}});
  const std::string content = reply["content"];
  if (args.output.empty()) return context.report(reply, content);
  std::ofstream file(args.output, std::ios::binary);
  if (!(file << content).flush())
    throw text::BadInput(fmt::format("cannot write {}: {}", text::quote(args.output), std::strerror(errno)));
  return context.report({{"file", args.output}}, "Wrote " + shown(args.output) + ".");
}

int rebuild_billing(CommandContext& context) {
  const Json reply = with_progress("Rebuilding the projection", [&] {
    return context.call({{"op", "billing_rebuild"}}, kInvoicePatience);
  });
  return context.report(reply, fmt::format("Rebuilt the projection from {} facts.", shown(reply["facts"])));
}

Commands::Added<InvoiceArgs> of_period(Commands::Added<InvoiceArgs> command) {
  command.app.add_option("TENANT", command.args.tenant, "The events' subject")->required();
  command.app.add_option("PERIOD", command.args.period, "A month, such as 2024-09")->required();
  return command;
}

}  // namespace

void add_invoice_commands(Commands& commands) {
  auto usage =
      of_period(commands.add("usage", "Show a tenant's metered usage in a month", show_metered_usage));
  usage.app.add_option("--by", usage.args.by, "The size of a bucket")
      ->check(CLI::IsMember({"hour", "day", "month"}))
      ->capture_default_str();
  usage.app.add_option("--group", usage.args.group, "Dimensions to group by, separated by commas")
      ->allow_extra_args(false)
      ->delimiter(',');
  usage.app.add_option("--meter", usage.args.meter, "Only this meter");

  Commands invoice = commands.group("invoice", "Show, close, explain and export invoices");
  of_period(invoice.add("show", "Show an invoice, provisional or final", show_invoice));
  auto close = invoice.add("close", "Make an invoice final, once the watermark has passed", close_invoice);
  close.app.add_option("TENANT", close.args.tenant, "The events' subject");
  close.app.add_option("PERIOD", close.args.period, "A month, such as 2024-09");
  close.app
      .add_option("--all", close.args.period_of_all, "Close every tenant that is ready, and name the rest")
      ->type_name("PERIOD");
  auto list = invoice.add("list", "List invoices", list_invoices);
  list.app.add_option("TENANT", list.args.tenant, "By default, all");
  list.app.add_option("--period", list.args.period, "Only this month");
  auto explain = of_period(invoice.add("explain", "List the facts behind a line", explain_invoice));
  explain.app.add_option("LINE,--line", explain.args.line, "Its number; by default, each line");
  auto exported =
      of_period(invoice.add("export", "Write an invoice as JSON, CSV or a page to print", export_invoice));
  exported.app.add_option("--format", exported.args.format, "By default as the file's name ends, else json")
      ->check(CLI::IsMember({"json", "csv", "html"}));
  exported.app.add_option("-o,--output", exported.args.output, "By default, standard output")
      ->type_name("FILE");
  auto adjustments =
      invoice.add("adjustments", "List what late facts and corrections have changed", list_adjustments);
  adjustments.app.add_option("TENANT", adjustments.args.tenant, "The events' subject")->required();

  commands.group("billing", "Look after the billing projection")
      .add("rebuild", "Make it again from the facts", Commands::Action(rebuild_billing));
}

}  // namespace allot::cli
