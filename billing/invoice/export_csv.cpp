#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "billing/invoice/export.hpp"

namespace allot::billing {
namespace {

std::string csv_text(const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  const bool formula =
      first != std::string::npos && std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
  std::string safe = formula ? "'" + text : text;
  // Some spreadsheets split at a semicolon or a tab too.
  if (safe.find_first_of(",;\t\"\r\n") == std::string::npos) return safe;
  return '"' + absl::StrReplaceAll(safe, {{"\"", "\"\""}}) + '"';
}

}  // namespace

std::string invoice_csv(const Invoice& invoice) {
  std::string out =
      "tenant,period,state,line,kind,description,usage_period,meter,price_version,facts,quantity,unit,amount,"
      "currency,invoice_number,unpriced\r\n";
  int number = 0;
  for (const Line& line : invoice.lines) {
    const std::string usage =
        line.has_facts()
            ? fmt::format("{},{},{},{},{},{}", to_text(line.period), csv_text(line.series.meter),
                          csv_text(line.series.price_version), line.after.facts - line.before.facts,
                          (line.after.quantity - line.before.quantity).text(), csv_text(line.series.unit))
            : (invoice.adjusts(line) ? to_text(line.period) : "") + ",,,,,";
    out += fmt::format("{},{},{},{},{},{},{},{},{},{},{}\r\n", csv_text(invoice.tenant),
                       to_text(invoice.period), invoice.closed_at.empty() ? "provisional" : "final", ++number,
                       line.kind, csv_text(line.description), usage, line.amount.text(invoice.places),
                       csv_text(invoice.currency), invoice.number == 0 ? "" : std::to_string(invoice.number),
                       line.unpriced ? "true" : "");
  }
  return out;
}

}  // namespace allot::billing
